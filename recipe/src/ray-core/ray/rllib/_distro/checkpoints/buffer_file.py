"""The file that holds a replay buffer of the new API stack: a row of pickles, and a seal.

The first pickle says how the rest is laid out. Then come the episodes, a few at a time, and then
either the compact buffer's arrays or the rest of the buffer's `get_state()`.
"""

from __future__ import annotations

import copy
import pickle
from collections import deque
from collections.abc import Iterable, Iterator
from typing import IO, Any

import numpy as np
from ray import cloudpickle
from ray.rllib._distro.checkpoints import buffer_state, lean_pickle, numpy_pickles
from ray.rllib._distro.speed.replay.compact_buffer import CompactBuffer
from ray.rllib._distro.speed.replay.priorities import nodes_for
from ray.rllib._distro.speed.replay.stored_episode import StoredEpisode
from ray.rllib._distro.speed.replay.stored_steps import StoredSteps
from ray.rllib.utils.replay_buffers import EpisodeReplayBuffer, PrioritizedEpisodeReplayBuffer

EPISODES_AT_ONCE, STEPS_AT_ONCE, NODES_AT_ONCE = 100, 1000, 2**14
SMALL_ARRAY_BYTES = 2**14


class _Pickler(cloudpickle.CloudPickler):
    def reducer_override(self, value: Any) -> Any:
        # Protocol 5 copies no array, but gives each back with some 400 bytes of wrapping.
        if type(value) is np.ndarray and value.nbytes < SMALL_ARRAY_BYTES:
            return value.__reduce__()
        return super().reducer_override(value)


def _dump(value: Any, file: Any) -> None:
    _Pickler(file, protocol=pickle.HIGHEST_PROTOCOL).dump(value)


def _dump_episodes(episodes: Iterable[tuple[Any, Any]], file: Any) -> None:
    """Each comes with its arrivals, or None. An empty list marks the end."""
    some, steps = [], 0
    for episode, arrivals in episodes:
        some.append((episode, arrivals))
        steps += len(episode)
        if len(some) == EPISODES_AT_ONCE or steps >= STEPS_AT_ONCE:
            _dump(some, file)
            some, steps = [], 0
    if some:
        _dump(some, file)
    _dump([], file)


def _load_episodes(file: IO[bytes]) -> Iterator[tuple[Any, Any]]:
    while some := numpy_pickles.load(file):
        yield from some


def _has_rllibs_episodes(buffer: Any) -> bool:
    return isinstance(buffer, EpisodeReplayBuffer) and buffer_state.is_rllibs(buffer)


def write(buffer: Any, target: IO[bytes]) -> None:
    file = lean_pickle.SealedFile(target)
    compact = type(buffer) is CompactBuffer
    layout = "compact" if compact else "episodes" if _has_rllibs_episodes(buffer) else "state"
    capacity = buffer.capacity if isinstance(buffer, PrioritizedEpisodeReplayBuffer) else None
    _dump({"layout": layout, "capacity": capacity, "rng": getattr(buffer, "rng", None)}, file)
    if compact:
        _write_compact(buffer, file)
    elif layout == "episodes":
        _dump_episodes(((episode, None) for episode in buffer.episodes), file)
        lean_pickle.dump({}, _state_without_episodes(buffer), file)
    else:
        lean_pickle.dump({}, {"state": buffer.get_state()}, file)
    file.seal()


def _state_without_episodes(buffer: Any) -> Any:
    twin = copy.copy(buffer)
    twin.episodes = deque()
    return twin.get_state()


def _write_compact(buffer: CompactBuffer, file: lean_pickle.SealedFile) -> None:
    steps, priorities = buffer.steps, buffer.steps.priorities
    totals = steps.count, steps.arrived, steps.nodes_used
    _dump((buffer.get_counts(), totals, priorities.freed, priorities.next_fresh), file)
    _dump_episodes((stored.whole() for stored in steps.episodes.values()), file)
    for nodes in _ranges_of_nodes(steps):
        _dump((steps.episode_of[nodes], steps.step_of[nodes], priorities.values[nodes]), file)


def _ranges_of_nodes(steps: StoredSteps) -> Iterator[Any]:
    for start in range(0, steps.nodes_used, NODES_AT_ONCE):
        yield np.arange(start, min(start + NODES_AT_ONCE, steps.nodes_used))


def _read_compact(buffer: CompactBuffer, file: IO[bytes]) -> None:
    steps = buffer.steps = StoredSteps(buffer.capacity)
    priorities = steps.priorities
    counts, totals, priorities.freed, priorities.next_fresh = numpy_pickles.load(file)
    steps.count, steps.arrived, steps.nodes_used = totals
    buffer.set_counts(counts)
    for number, whole in enumerate(_load_episodes(file), buffer._num_episodes_evicted):
        steps.episodes[number] = StoredEpisode(*whole)
    for nodes in _ranges_of_nodes(steps):
        steps.episode_of[nodes], steps.step_of[nodes], values = numpy_pickles.load(file)
        priorities.set(nodes, values)


def read(buffer: Any, file: IO[bytes]) -> None:
    """The buffer lets go of what it holds before it takes in anything."""
    header = numpy_pickles.load(file)
    if isinstance(buffer, PrioritizedEpisodeReplayBuffer) and header["layout"] != "state":
        _check_priorities_fit(buffer, header["capacity"])
    if type(buffer) is CompactBuffer and header["layout"] == "compact":
        _read_compact(buffer, file)
    else:
        if type(buffer) is CompactBuffer:  # What was saved as RLlib's own comes back as that.
            buffer.steps = StoredSteps(buffer.capacity)
            buffer.become_general()
        buffer_state.release(buffer)
        if header["layout"] == "state":
            buffer_state.put(buffer, numpy_pickles.load(file)["state"])
        else:
            _put_episodes(buffer, *_read_episodes_and_state(header, file))
    buffer.rng = header["rng"]


def _check_priorities_fit(buffer: Any, capacity: int | None) -> None:
    if capacity is None or nodes_for(capacity) != nodes_for(buffer.capacity):
        saved = "no priorities" if capacity is None else f"a capacity of {capacity}"
        raise ValueError(
            f"The checkpoint's replay buffer has {saved}, so it does not fit a prioritized one "
            f"for {buffer.capacity} steps. Use the `replay_buffer_config` that it was saved with, "
            "or restore with `store_buffer_in_checkpoints=False`."
        )


def _read_episodes_and_state(header: dict[str, Any], file: IO[bytes]) -> tuple[Any, Any]:
    if header["layout"] == "episodes":
        return deque(episode for episode, _ in _load_episodes(file)), numpy_pickles.load(file)
    compact = CompactBuffer.__new__(CompactBuffer)  # Its constructor would draw a random seed.
    compact.capacity = header["capacity"]
    _read_compact(compact, file)
    general = compact.become_general()
    return general.episodes, _state_without_episodes(general)


def _put_episodes(buffer: Any, episodes: Any, state: dict[str, Any]) -> None:
    if _has_rllibs_episodes(buffer):
        buffer_state.put(buffer, state)
        buffer.episodes = episodes
    else:
        buffer_state.put(buffer, {**state, "episodes": [it.get_state() for it in episodes]})
