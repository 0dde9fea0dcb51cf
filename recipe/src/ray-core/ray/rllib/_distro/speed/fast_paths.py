"""Decides whether a fast path applies. Where it does not, RLlib's general code runs."""

from __future__ import annotations

import os

SWITCH = "RLLIB_SHORTCUTS"


def enabled() -> bool:
    value = os.environ.get(SWITCH, "")
    if value not in ("", "0", "1"):
        raise ValueError(
            f"{SWITCH} is {value!r}. Set it to 0 for RLlib's general code everywhere, "
            "or to 1, the default, for the faster code."
        )
    return value != "0"
