"""Lets a recurrent model on the old API stack learn from data that has no recurrent state."""

from __future__ import annotations

import itertools
from typing import Any

import numpy as np


def add_initial_states(columns: dict[str, Any], policy: Any) -> None:
    """Cuts the steps into sequences, each of which starts from the model's initial state."""
    initial = policy.get_initial_state()
    if not initial or "state_in_0" in columns:
        return
    steps, longest = len(columns["rewards"]), policy.config["model"]["max_seq_len"]
    episodes = [len(list(run)) for _, run in itertools.groupby(columns.get("eps_id", [0] * steps))]
    lengths = [min(longest, n - start) for n in episodes for start in range(0, n, longest)]
    columns["seq_lens"] = np.array(lengths, np.int32)
    for i, state in enumerate(initial):
        columns[f"state_in_{i}"] = np.stack([state] * len(lengths))
        columns[f"state_out_{i}"] = np.stack([state] * steps)
