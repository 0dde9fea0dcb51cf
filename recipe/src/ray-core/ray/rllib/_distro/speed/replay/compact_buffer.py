"""DQN's and SAC's default replay buffer, smaller and quicker, with the same draws.

It turns into RLlib's own buffer, for good, as soon as a program looks inside it or gives it
something unusual. So whatever reads or changes `episodes` finds the real ones.
"""

from __future__ import annotations

import copy
from collections import deque
from typing import Any

import numpy as np
from ray.rllib._distro.learning import long_episodes, oldest_steps
from ray.rllib._distro.speed import fast_paths
from ray.rllib._distro.speed.replay import transitions
from ray.rllib._distro.speed.replay.stored_steps import StoredSteps
from ray.rllib.core import DEFAULT_AGENT_ID, DEFAULT_MODULE_ID
from ray.rllib.env.single_agent_episode import SingleAgentEpisode
from ray.rllib.utils import force_list
from ray.rllib.utils.replay_buffers.episode_replay_buffer import EpisodeReplayBuffer
from ray.rllib.utils.replay_buffers.prioritized_episode_buffer import (
    PrioritizedEpisodeReplayBuffer as General,
)

_NUMBERS = (
    *("_num_episodes_evicted", "_num_timesteps", "_num_timesteps_added", "sampled_timesteps"),
    *("_max_priority", "_max_idx"),
)
_COLLECTIONS = {"episode_id_to_index": dict, "_last_sampled_indices": list}


def instead_of(options: dict[str, Any]) -> dict[str, Any]:
    if options["type"] == General.__name__ and fast_paths.enabled():
        return {**options, "type": CompactBuffer}
    return options


def _inside(name: str) -> property:
    def change(self: CompactBuffer, value: Any) -> None:
        if hasattr(self, "steps"):  # Not while the constructor runs.
            setattr(self.become_general(), name, value)

    return property(lambda self: getattr(self.become_general(), name), change)


def _is_plain(episode: Any) -> bool:
    if type(episode) is not SingleAgentEpisode or not len(episode):
        return False
    columns = [episode.observations, episode.actions, episode.rewards]
    return (
        type(episode.infos.data) is list
        and len({column.lookback for column in columns}) == 1
        and all(column.finalized for column in [*columns, *episode.extra_model_outputs.values()])
    )


def _at_all_levels(**counts: Any) -> dict[str, Any]:
    """RLlib counts everything for the env, for each agent and for each module."""
    arguments = {}
    for name, count in counts.items():
        arguments[name.replace("num_steps", "num_env_steps")] = count
        arguments["agent_to_" + name] = {DEFAULT_AGENT_ID: count}
        arguments["module_to_" + name] = {DEFAULT_MODULE_ID: count}
    return arguments


class CompactBuffer(General):
    episodes, _indices = _inside("episodes"), _inside("_indices")
    _sum_segment, _min_segment = _inside("_sum_segment"), _inside("_min_segment")
    _free_nodes = _inside("_free_nodes")
    _tree_idx_to_sample_idx = _inside("_tree_idx_to_sample_idx")

    def __init__(self, capacity: int = 10000, **options: Any) -> None:
        # The general buffer would fill its trees for the whole capacity.
        super().__init__(1, **options)
        self.capacity = capacity
        self.steps = StoredSteps(capacity)

    def become_general(self) -> General:
        steps = self.steps
        del self.steps
        general: Any = self
        general.__class__ = General
        episodes, general._indices = steps.as_episodes_and_index()
        general.episodes = deque(episodes)
        general._tree_idx_to_sample_idx = {row[2]: i for i, row in enumerate(general._indices)}
        general._sum_segment, general._min_segment = steps.priorities.as_trees()
        general._free_nodes = deque(steps.priorities.free_nodes(), steps.priorities.size)
        return general

    def get_num_episodes(self, module_id: Any = None) -> int:
        return len(self.steps.episodes)

    def get_num_timesteps(self, module_id: Any = None) -> int:
        return self.steps.count

    def _can_take(self, chunks: list[Any]) -> bool:
        known, stored = self.episode_id_to_index, self.steps.episodes
        return len({chunk.id_ for chunk in chunks}) == len(chunks) and all(
            _is_plain(chunk)
            and (chunk.id_ not in known or stored[known[chunk.id_]].goes_on_with(chunk))
            for chunk in chunks
        )

    def _drop_oldest_steps(self, count: int) -> None:
        steps, episodes = self.steps.drop_oldest(count)
        self._num_timesteps -= steps
        self._num_episodes_evicted += episodes
        self.episode_id_to_index = {it.id_: number for number, it in self.steps.episodes.items()}
        oldest_steps.report(self, steps, episodes, *oldest_steps.of_one_agent(steps))

    def _evict_episodes(self, lengths: dict[str, int]) -> list[int]:
        """Returns their lengths. An episode that is evicted loses its new chunk too."""
        known = self.episode_id_to_index
        evicted: list[int] = []
        self._num_timesteps += sum(lengths.values())
        self._num_timesteps_added += sum(lengths.values())
        remaining = len(known) + sum(id_ not in known for id_ in lengths)
        while self._num_timesteps > self.capacity and remaining != 1 and known:
            oldest = self.steps.episodes[self._num_episodes_evicted]
            del known[oldest.id_]
            unstored = lengths.pop(oldest.id_, 0)
            self._num_timesteps -= oldest.length + unstored
            self._num_timesteps_added -= unstored
            self._num_episodes_evicted += 1
            remaining -= 1
            evicted.append(oldest.length)
        if evicted:
            self.steps.drop_episodes_before(self._num_episodes_evicted)
        return evicted

    def add(self, episodes: Any, weight: float | None = None) -> None:
        chunks = force_list(episodes)
        if not self._can_take(chunks):
            self.become_general().add(chunks, weight)
            return
        if count := long_episodes.steps_to_drop(self, self.steps.episodes.values(), chunks):
            self._drop_oldest_steps(count)
            chunks = long_episodes.newest_part(self, chunks)
        lengths = {chunk.id_: len(chunk) for chunk in chunks}
        evicted, known = self._evict_episodes(lengths), self.episode_id_to_index
        before = len(known)
        priority = (self._max_priority if weight is None else weight) ** self._alpha
        for chunk in chunks:
            if chunk.id_ in lengths:
                number = known.setdefault(chunk.id_, self._num_episodes_evicted + len(known))
                self.steps.store(number, chunk, priority)
        self._max_idx = max(self.steps.nodes_used - 1, 0)
        counts = _at_all_levels(
            num_episodes_added=len(known) - before,
            num_steps_added=sum(lengths.values()),
            num_episodes_evicted=len(evicted),
            num_steps_evicted=sum(evicted),
        )
        self._update_add_metrics(**counts)

    def _draw(self, count: int, n_step: Any, beta: float) -> tuple[transitions.Drawn, Any]:
        if isinstance(n_step, tuple):
            pairs = [(self.rng.random(), int(self.rng.integers(*n_step[:2]))) for _ in range(count)]
            shares, spans = np.array([share for share, _ in pairs]), [span for _, span in pairs]
        else:
            shares, spans = self.rng.random(count), [n_step or 1] * count
        steps = self.steps
        nodes, weights = steps.priorities.draw(shares, steps.count, beta)
        numbers, drawn = steps.episode_of[nodes].tolist(), []
        for number, step, span in zip(numbers, steps.step_of[nodes].tolist(), spans, strict=True):
            stored = steps.episodes[number - 1]
            drawn.append((stored, stored.start + step, max(1, min(span, stored.length - step))))
        self._last_sampled_indices = nodes.tolist()
        self.sampled_timesteps += count
        self._update_sample_metrics(
            **_at_all_levels(
                num_steps_sampled=count,
                num_episodes_per_sample=len(set(numbers)),
                num_steps_per_sample=len(set(self._last_sampled_indices)),
                sampled_n_step=sum(span for _, _, span in drawn) / count,
                num_resamples=0,
            )
        )
        return drawn, weights

    @property
    def holds_plain_arrays(self) -> bool:
        oldest = self.steps.episodes.get(self._num_episodes_evicted)
        return oldest is not None and all(
            type(data) is np.ndarray and data.dtype.kind in "fiub"
            for data in (oldest.observations, oldest.actions)
        )

    def sample_columns(self, count: int, n_step: Any, beta: float, gamma: float) -> dict[str, Any]:
        """The transitions of `sample`, as a list for each column of a batch."""
        drawn, weights = self._draw(count, n_step, beta)
        return transitions.as_columns(drawn, weights, gamma)

    def sample(self, num_items: int | None = None, **options: Any) -> Any:
        unusual = ("batch_size_B", "include_infos", "include_extra_model_outputs", "to_numpy")
        if any(map(options.get, unusual)):
            return self.become_general().sample(num_items, **options)
        count = num_items or self.batch_size_B
        drawn, weights = self._draw(count, options.get("n_step"), options.get("beta", 0.0))
        return transitions.as_episodes(drawn, weights, options.get("gamma", 0.99))

    def update_priorities(self, priorities: Any, module_id: Any = None) -> None:
        assert len(priorities) == len(self._last_sampled_indices)
        priorities = np.maximum(np.asarray(priorities, float).reshape(-1), 1e-12)
        nodes = np.array(self._last_sampled_indices, np.intp)
        kept = self.steps.episode_of[nodes] > 0  # An `add` since the draw may have dropped some.
        self.steps.priorities.set(nodes[kept], priorities[kept] ** self._alpha)
        self._max_priority: float = priorities.max(initial=self._max_priority)
        self._last_sampled_indices.clear()

    def _general_copy(self) -> General:
        twin = CompactBuffer.__new__(CompactBuffer)
        for name in {*EpisodeReplayBuffer.__slots__, *vars(self)} - vars(CompactBuffer).keys():
            if hasattr(self, name):  # One of the slots is never filled.
                setattr(twin, name, getattr(self, name))
        return twin.become_general()

    def __reduce__(self) -> Any:
        return copy.copy, (self._general_copy(),)

    def get_state(self) -> Any:
        return self._general_copy().get_state()

    def set_state(self, state: dict[str, Any]) -> None:
        episodes = [SingleAgentEpisode.from_state(episode) for episode in state["episodes"]]
        self.steps = StoredSteps(self.capacity)
        size = self.steps.priorities.size
        if not all(map(_is_plain, episodes)) or len(state["_sum_segment"]) != 2 * size:
            self.become_general().set_state(state)
            return
        self.set_counts(state)
        self.steps.take_over(map(copy.deepcopy, episodes), state)

    def get_counts(self) -> dict[str, Any]:
        """The part of RLlib's state that is not in `steps`."""
        return {name: getattr(self, name) for name in (*_NUMBERS, *_COLLECTIONS)}

    def set_counts(self, state: dict[str, Any]) -> None:
        for name in _NUMBERS:
            setattr(self, name, state[name])
        for name, kind in _COLLECTIONS.items():
            setattr(self, name, kind(state[name]))
