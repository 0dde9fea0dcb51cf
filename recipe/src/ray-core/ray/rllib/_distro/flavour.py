"""Which deep learning framework this installation of RLlib is for."""

from __future__ import annotations

import os
from pathlib import Path

_NAMES = {"torch": "PyTorch", "tf": "TensorFlow"}
_FLAVOUR_OF_FRAMEWORK = {"torch": "torch", "tf": "tf", "tf2": "tf"}

# ray-rllib-torch and ray-rllib-tf each install one marker file. Unlike a variable,
# it holds in every worker, and in an environment that was never activated.
_MARKERS = Path(__file__).parents[1] / "_flavours"
_INSTALLED = [name for name in _NAMES if (_MARKERS / name).exists()]


def selected() -> str | None:
    """Returns "torch" or "tf", or None if RLlib may use either."""
    override = os.environ.get("RLLIB_FRAMEWORK")
    if not override:
        return _INSTALLED[0] if len(_INSTALLED) == 1 else None
    if override not in (*_NAMES, "any"):
        raise ValueError(
            f"RLLIB_FRAMEWORK is {override!r}. Set it to torch, tf or any, or unset it."
        )
    return None if override == "any" else override


def keeps_out(framework: str | None, error: bool = False) -> bool:
    """Whether RLlib must not import `framework`. With `error`, raises if so."""
    wanted, flavour = _FLAVOUR_OF_FRAMEWORK.get(framework or ""), selected()
    if wanted is None or flavour in (None, wanted):
        return False
    if error:
        cause = "RLLIB_FRAMEWORK" if os.environ.get("RLLIB_FRAMEWORK") else "its package"
        raise ImportError(
            f"{_NAMES[wanted]} was asked for, but {cause} limits this RLlib to "
            f"{_NAMES[flavour]}. Install ray-rllib-{wanted} in an environment of its "
            f"own. If {_NAMES[wanted]} is here already, set RLLIB_FRAMEWORK={wanted}."
        )
    return True
