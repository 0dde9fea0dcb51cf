"""Replaces all that one of RLlib's replay buffers holds."""

from __future__ import annotations

from collections import defaultdict, deque
from typing import Any

from ray.rllib._distro.learning import oldest_steps
from ray.rllib._distro.speed.replay.compact_buffer import CompactBuffer
from ray.rllib.execution.segment_tree import SegmentTree
from ray.rllib.utils.replay_buffers import EpisodeReplayBuffer

# What grows with the steps or the capacity, in either API stack.
_LARGE = (
    *("episodes", "_indices", "_storage", "replay_buffers", "_module_to_indices"),
    *("_sum_segment", "_min_segment", "_it_sum", "_it_min", "_free_nodes"),
    *("_tree_idx_to_sample_idx", "_sample_idx_to_tree_idx", "_module_to_tree_idx_to_sample_idx"),
    *("_module_to_sum_segment", "_module_to_min_segment", "_module_to_free_nodes"),
)


def is_rllibs(buffer: Any) -> bool:
    """Whether its state is made and taken by RLlib's own code."""
    methods = buffer.get_state, buffer.set_state
    return all(str(getattr(it, "__module__", "")).startswith("ray.rllib.utils") for it in methods)


def release(buffer: Any) -> None:
    """Frees the memory of a buffer whose `set_state` comes next."""
    if not is_rllibs(buffer):
        return
    for name in _LARGE:
        # Replaced, and not cleared, because a state that was handed out shares them.
        value = getattr(buffer, name, None)
        if isinstance(value, SegmentTree):
            value.value = []
        elif isinstance(value, defaultdict):
            setattr(buffer, name, defaultdict(value.default_factory))
        elif value is not None:
            setattr(buffer, name, type(value)())


def put(buffer: Any, state: Any) -> None:
    """`set_state`, and what RLlib's episode buffers leave undone in it."""
    if isinstance(buffer, EpisodeReplayBuffer) and not isinstance(buffer, CompactBuffer):
        buffer.episodes = deque()  # It would keep those that it has.
    least = getattr(buffer, "_module_to_min_segment", None)
    buffer.set_state(state)
    if hasattr(buffer, "sampled_timesteps_per_module"):  # It would count in lists.
        buffer.sampled_timesteps_per_module = defaultdict(int, buffer.sampled_timesteps_per_module)
    if least is not None:
        # It would give a new module the wrong kind of tree, and fail at its next eviction.
        buffer._module_to_min_segment.default_factory = least.default_factory
        buffer._sample_idx_to_tree_idx = oldest_steps.nodes_by_place(buffer)
