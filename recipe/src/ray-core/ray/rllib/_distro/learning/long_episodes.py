"""Lets a replay buffer hold the newest steps of an episode that is longer than the buffer.

RLlib evicts only whole episodes. Where it would evict such a long one, or could not make room at
all, the oldest steps are dropped before it adds the new ones. Otherwise nothing here interferes.
"""

from __future__ import annotations

import copy
import functools
from collections import Counter
from collections.abc import Callable, Iterable
from typing import Any

from ray.rllib._distro.learning import oldest_steps, trimming
from ray.rllib.env.multi_agent_episode import MultiAgentEpisode
from ray.rllib.policy.sample_batch import SampleBatch
from ray.rllib.utils import force_list

# A drop takes time for every stored step, so it frees this share of the capacity at once.
SHARE_AT_ONCE = 0.01


def make_room_in(*buffer_classes: Any) -> None:
    for buffer_class in buffer_classes:
        buffer_class.add = _making_room(buffer_class.add)


def _making_room(add: Callable[..., None]) -> Callable[..., None]:
    @functools.wraps(add)
    def add_with_room(self: Any, episodes: Any, *arguments: Any, **options: Any) -> None:
        chunks = force_list(episodes)
        if count := steps_to_drop(self, self.episodes, chunks):
            oldest_steps.drop(self, count)
            chunks = newest_part(self, chunks)
        if hasattr(self, "_module_to_indices"):
            chunks = [_going_on(self, chunk) for chunk in chunks]
        if hasattr(self, "_module_to_free_nodes"):
            oldest_steps.provide_nodes(self, chunks)
        add(self, chunks, *arguments, **options)

    return add_with_room


def _going_on(buffer: Any, chunk: Any) -> Any:
    """Readies a multi-agent chunk, and the stored episode that it will lengthen."""
    number = buffer.episode_id_to_index.get(chunk.id_)
    if number is None:
        return trimming.fitted(chunk, None)
    stored = buffer.episodes[number - buffer._num_episodes_evicted]
    # RLlib forgets the module of an agent that joins late, and then fails to evict the episode.
    for agent in chunk.agent_episodes:
        stored._agent_to_module_mapping.setdefault(agent, chunk.module_for(agent))
    return trimming.fitted(chunk, stored)


def _time(episode: Any) -> int:
    return int(episode.env_t if isinstance(episode, MultiAgentEpisode) else episode.t)


def steps_to_drop(buffer: Any, stored: Iterable[Any], chunks: list[Any]) -> int:
    """How many of the oldest steps must go for `chunks`, or 0 to leave that to RLlib."""
    capacity = buffer.capacity
    excess = buffer._num_timesteps + sum(map(len, chunks)) - capacity
    if excess <= 0:
        return 0
    count: int = max(excess, int(capacity * SHARE_AT_ONCE))
    reached = {chunk.id_: _time(chunk) for chunk in chunks}
    doomed = {}
    for episode in stored:
        if reached.get(episode.id_, _time(episode)) > capacity:
            return count
        doomed[episode.id_] = len(episode)
        excess -= len(episode)
        if excess <= 0:
            break
    if excess > 0 and max(reached.values(), default=0) > capacity:
        return count
    return count if _rllib_would_fail(buffer, doomed, chunks) else 0


def _rllib_would_fail(buffer: Any, doomed: dict[Any, int], chunks: list[Any]) -> bool:
    """Several envs can fill a buffer together, before any one episode is longer than it."""
    if hasattr(buffer, "_num_remaining_episodes"):  # It evicts first, and only what is stored.
        fresh = [chunk for chunk in chunks if chunk.id_ not in buffer.episode_id_to_index]
        return bool(sum(map(len, fresh)) > buffer.capacity)
    # The uniform buffer evicts after each chunk, and fails if that takes its two newest steps.
    held = buffer._num_timesteps
    newest = buffer._indices[-1][0] if buffer._indices else None
    for chunk in chunks:
        held += len(chunk)
        number = buffer.episode_id_to_index.get(chunk.id_)
        if chunk.id_ in doomed:
            doomed[chunk.id_] += len(chunk)
        while held > buffer.capacity and doomed:
            oldest = next(iter(doomed))
            held -= doomed.pop(oldest)
            if oldest == chunk.id_ and (len(chunk) > 1 or number == newest):
                return True
        newest = number
    return False


def newest_part(buffer: Any, chunks: list[Any]) -> list[Any]:
    """As much of the end of `chunks` as fits. The rest counts as added and evicted."""
    excess = sum(map(len, chunks)) - buffer.capacity
    if excess <= 0:
        return chunks
    buffer._num_timesteps_added += excess
    oldest_steps.report(buffer, excess, 0, Counter(), Counter(), added=excess)
    chunks = list(chunks)
    while excess >= len(chunks[0]):
        excess -= len(chunks.pop(0))
    chunks[0] = copy.deepcopy(chunks[0])
    if isinstance(chunks[0], MultiAgentEpisode):
        chunks[0] = trimming.fitted(chunks[0], None)
        trimming.trim_team(chunks[0], excess)
    else:
        trimming.trim(chunks[0], excess)
    return chunks


def shorten_batches_in(buffer_class: Any) -> None:
    """The old API stack stores single steps, unless it is told to keep episodes in one piece."""
    add = buffer_class._add_single_batch

    @functools.wraps(add)
    def add_newest_steps(self: Any, item: Any, **options: Any) -> None:
        if item.count > self.capacity and _ends_in_long_episode(item, self.capacity):
            self._num_timesteps_added += item.count - self.capacity
            item = item[item.count - self.capacity :].copy()
            oldest_steps.drop_all_batches(self)
        add(self, item, **options)

    buffer_class._add_single_batch = add_newest_steps


def _ends_in_long_episode(batch: Any, capacity: int) -> bool:
    if not isinstance(batch, SampleBatch) or batch.zero_padded or SampleBatch.EPS_ID not in batch:
        return False
    return len(set(batch[SampleBatch.EPS_ID][-capacity - 1 :])) == 1
