"""DQN's and SAC's default replay buffer, smaller and quicker, with the same draws.

It turns into RLlib's own buffer, for good, as soon as a program looks inside it or gives it
something unusual. So whatever reads or changes `episodes` finds the real ones.
"""

from __future__ import annotations

import copy
from collections import deque
from typing import Any

import numpy as np
from ray.rllib._distro.speed import shortcuts
from ray.rllib._distro.speed.replay.priorities import Priorities, untouched_zeros
from ray.rllib._distro.speed.replay.stored_episode import StoredEpisode
from ray.rllib.core import DEFAULT_AGENT_ID, DEFAULT_MODULE_ID
from ray.rllib.env.single_agent_episode import SingleAgentEpisode
from ray.rllib.utils import force_list
from ray.rllib.utils.replay_buffers.episode_replay_buffer import EpisodeReplayBuffer
from ray.rllib.utils.replay_buffers.prioritized_episode_buffer import (
    PrioritizedEpisodeReplayBuffer as General,
)

# An episode, the position of a step in its arrays, and how many steps are taken from there.
Drawn = list[tuple[StoredEpisode, int, int]]


def instead_of(options: dict[str, Any]) -> dict[str, Any]:
    return {**options, "type": CompactBuffer} if options["type"] == General.__name__ else options


def _inside(name: str) -> property:
    def change(self: CompactBuffer, value: Any) -> None:
        if hasattr(self, "_stored"):  # Not while the constructor runs.
            setattr(self._become_general(), name, value)

    return property(lambda self: getattr(self._become_general(), name), change)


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
        self._empty()

    def _empty(self) -> None:
        self._stored: dict[int, StoredEpisode] = {}
        self._priorities = Priorities(self.capacity)
        # For each node: its episode's number plus one, and its step in that episode.
        self._episode_of = untouched_zeros(self._priorities.size, np.uint32)
        self._step_of = untouched_zeros(self._priorities.size, np.uint32)
        self._steps = self._arrived = 0

    def _in_order_of_arrival(self, stored: dict[int, list[int]], nodes: Any) -> Any:
        places = zip(self._episode_of[nodes].tolist(), self._step_of[nodes].tolist(), strict=True)
        return nodes[np.argsort([stored[number - 1][step] for number, step in places])]

    def _become_general(self) -> General:
        whole = {number: stored.whole() for number, stored in self._stored.items()}
        arrivals = {number: arrived for number, (_, arrived) in whole.items()}
        nodes = self._in_order_of_arrival(arrivals, np.flatnonzero(self._episode_of))
        columns = (self._episode_of[nodes] - 1, self._step_of[nodes], nodes)
        priorities = self._priorities
        del self._stored, self._priorities, self._episode_of, self._step_of
        general: Any = self
        general.__class__ = General
        general.episodes = deque(episode for episode, _ in whole.values())
        general._indices = list(zip(*(column.tolist() for column in columns), strict=True))
        general._tree_idx_to_sample_idx = {node: i for i, node in enumerate(nodes.tolist())}
        general._sum_segment, general._min_segment = priorities.as_trees()
        general._free_nodes = deque(priorities.free_nodes(), priorities.size)
        return general

    def get_num_episodes(self, module_id: Any = None) -> int:
        return len(self._stored)

    def get_num_timesteps(self, module_id: Any = None) -> int:
        return self._steps

    def _can_take(self, chunks: list[Any]) -> bool:
        known = self.episode_id_to_index
        return len({chunk.id_ for chunk in chunks}) == len(chunks) and all(
            _is_plain(chunk)
            and (chunk.id_ not in known or self._stored[known[chunk.id_]].goes_on_with(chunk))
            for chunk in chunks
        )

    def _make_room(self, lengths: dict[str, int]) -> list[StoredEpisode]:
        """Drops the oldest episodes. One that is dropped loses its new chunk too."""
        known, dropped = self.episode_id_to_index, {}
        self._num_timesteps += sum(lengths.values())
        self._num_timesteps_added += sum(lengths.values())
        remaining = len(known) + sum(id_ not in known for id_ in lengths)
        while self._num_timesteps > self.capacity and remaining != 1 and self._stored:
            oldest = self._stored.pop(self._num_episodes_evicted)
            dropped[known.pop(oldest.id_)] = oldest
            unstored = lengths.pop(oldest.id_, 0)
            self._num_timesteps -= oldest.length + unstored
            self._num_timesteps_added -= unstored
            self._num_episodes_evicted += 1
            remaining -= 1
        if dropped:
            numbers = self._episode_of[: self._max_idx + 1]
            nodes = np.flatnonzero((numbers > 0) & (numbers <= self._num_episodes_evicted))
            arrivals = {number: stored.whole()[1] for number, stored in dropped.items()}
            self._priorities.release(self._in_order_of_arrival(arrivals, nodes))
            self._episode_of[nodes] = 0
            self._steps -= len(nodes)
        return list(dropped.values())

    def _store(self, chunk: Any, priority: float) -> None:
        count, number = len(chunk), self.episode_id_to_index.get(chunk.id_)
        arrivals = range(self._arrived, self._arrived + count)
        if number is None:
            number = len(self._stored) + self._num_episodes_evicted
            self.episode_id_to_index[chunk.id_] = number
            self._stored[number] = StoredEpisode(shortcuts.copy_episode(chunk), arrivals)
        else:
            self._stored[number].lengthen(chunk, arrivals)
        nodes, end = self._priorities.take(count), self._stored[number].length
        self._episode_of[nodes], self._step_of[nodes] = number + 1, np.arange(end - count, end)
        self._priorities.set(nodes, priority)
        self._max_idx: int = max(self._max_idx, int(nodes.max()))
        self._steps += count
        self._arrived += count

    def add(self, episodes: Any, weight: float | None = None) -> None:
        chunks = force_list(episodes)
        if not self._can_take(chunks):
            self._become_general().add(chunks, weight)
            return
        lengths = {chunk.id_: len(chunk) for chunk in chunks}
        dropped = self._make_room(lengths)
        before = len(self._stored)
        for chunk in chunks:
            if chunk.id_ in lengths:
                self._store(
                    chunk, (self._max_priority if weight is None else weight) ** self._alpha
                )
        counts = _at_all_levels(
            num_episodes_added=len(self._stored) - before,
            num_steps_added=sum(lengths.values()),
            num_episodes_evicted=len(dropped),
            num_steps_evicted=sum(stored.length for stored in dropped),
        )
        self._update_add_metrics(**counts)

    def _draw(self, count: int, n_step: Any, beta: float) -> tuple[Drawn, Any]:
        if isinstance(n_step, tuple):
            pairs = [(self.rng.random(), int(self.rng.integers(*n_step[:2]))) for _ in range(count)]
            shares, spans = np.array([share for share, _ in pairs]), [span for _, span in pairs]
        else:
            shares, spans = self.rng.random(count), [n_step or 1] * count
        nodes, weights = self._priorities.draw(shares, self._steps, beta)
        numbers, drawn = self._episode_of[nodes].tolist(), []
        for number, step, span in zip(numbers, self._step_of[nodes].tolist(), spans, strict=True):
            stored = self._stored[number - 1]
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
        oldest = self._stored.get(self._num_episodes_evicted)
        return oldest is not None and all(
            type(data) is np.ndarray and data.dtype.kind in "fiub"
            for data in (oldest.observations, oldest.actions)
        )

    def sample_columns(self, count: int, n_step: Any, beta: float, gamma: float) -> dict[str, Any]:
        """The transitions of `sample`, as a list for each column of a batch."""
        drawn, weights = self._draw(count, n_step, beta)
        return _columns(drawn, weights, gamma)

    def sample(self, num_items: int | None = None, **options: Any) -> Any:
        unusual = ("batch_size_B", "include_infos", "include_extra_model_outputs", "to_numpy")
        if any(map(options.get, unusual)):
            return self._become_general().sample(num_items, **options)
        count = num_items or self.batch_size_B
        drawn, weights = self._draw(count, options.get("n_step"), options.get("beta", 0.0))
        columns = _columns(drawn, weights.tolist(), options.get("gamma", 0.99))
        return [
            SingleAgentEpisode(
                observations=[columns["obs"][row], columns["new_obs"][row]],
                observation_space=stored.spaces[0],
                actions=[columns["actions"][row]],
                action_space=stored.spaces[1],
                rewards=[columns["rewards"][row]],
                terminated=columns["terminateds"][row],
                truncated=columns["truncateds"][row],
                extra_model_outputs={"weights": [columns["weights"][row]], "n_step": [span]},
                len_lookback_buffer=0,
                t_started=at - stored.start,
            )
            for row, (stored, at, span) in enumerate(drawn)
        ]

    def update_priorities(self, priorities: Any, module_id: Any = None) -> None:
        assert len(priorities) == len(self._last_sampled_indices)
        priorities = np.maximum(np.asarray(priorities, float).reshape(-1), 1e-12)
        nodes = np.array(self._last_sampled_indices, np.intp)
        kept = self._episode_of[nodes] > 0  # An `add` since the draw may have dropped some.
        self._priorities.set(nodes[kept], priorities[kept] ** self._alpha)
        self._max_priority: float = priorities.max(initial=self._max_priority)
        self._last_sampled_indices.clear()

    def _general_copy(self) -> General:
        twin = CompactBuffer.__new__(CompactBuffer)
        for name in {*EpisodeReplayBuffer.__slots__, *vars(self)} - vars(CompactBuffer).keys():
            if hasattr(self, name):  # One of the slots is never filled.
                setattr(twin, name, getattr(self, name))
        return twin._become_general()

    def __reduce__(self) -> Any:
        return copy.copy, (self._general_copy(),)

    def get_state(self) -> Any:
        return self._general_copy().get_state()

    def set_state(self, state: dict[str, Any]) -> None:
        episodes = [SingleAgentEpisode.from_state(episode) for episode in state["episodes"]]
        indices, size = state["_indices"], self._priorities.size
        self._empty()
        if not all(map(_is_plain, episodes)) or len(state["_sum_segment"]) != 2 * size:
            self._become_general().set_state(state)
            return
        self.episode_id_to_index = dict(state["episode_id_to_index"])
        counts = ("_num_episodes_evicted", "_num_timesteps", "_num_timesteps_added")
        for name in (*counts, "sampled_timesteps"):
            setattr(self, name, state[name])
        arrivals: dict[int, list[int]] = {}
        for arrival, (number, _, _) in enumerate(indices):
            arrivals.setdefault(number, []).append(arrival)
        for number, episode in enumerate(episodes, self._num_episodes_evicted):
            self._stored[number] = StoredEpisode(copy.deepcopy(episode), arrivals[number])
        numbers, steps, nodes = np.array(indices, np.intp).reshape(-1, 3).T
        self._episode_of[nodes], self._step_of[nodes] = numbers + 1, steps
        self._priorities.set(nodes, np.array(state["_sum_segment"][size:])[nodes])
        self._priorities.set_free_nodes(state["_free_nodes"])
        self._steps = self._arrived = len(nodes)
        self._max_priority, self._max_idx = state["_max_priority"], int(nodes.max(initial=0))
        self._last_sampled_indices = list(state["_last_sampled_indices"])


def _row(data: Any, at: int) -> Any:
    if type(data) is np.ndarray:
        return data[at]
    return shortcuts.map_structure(lambda part: part[at], data)


def _reward(stored: StoredEpisode, at: int, span: int, gamma: float) -> Any:
    if span == 1 and stored.rewards.ndim == 1:
        return np.float64(stored.rewards[at])
    return shortcuts.discounted_sums(stored.rewards[at : at + span][::-1], gamma)[-1]


def _columns(drawn: Drawn, weights: Any, gamma: float) -> dict[str, Any]:
    ended = [(stored, at + span == stored.start + stored.length) for stored, at, span in drawn]
    return {
        "obs": [_row(stored.observations, at) for stored, at, _ in drawn],
        "new_obs": [_row(stored.observations, at + span) for stored, at, span in drawn],
        "actions": [_row(stored.actions, at) for stored, at, _ in drawn],
        "rewards": [_reward(*transition, gamma) for transition in drawn],
        "terminateds": [last and stored.terminated for stored, last in ended],
        "truncateds": [last and stored.truncated for stored, last in ended],
        "weights": weights,
        "n_step": [span for _, _, span in drawn],
    }
