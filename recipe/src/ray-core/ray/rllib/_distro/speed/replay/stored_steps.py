"""What the compact buffer holds: its episodes, and which of their steps each node stands for."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np
from ray.rllib._distro.speed.episodes import copy_episode
from ray.rllib._distro.speed.replay.priorities import Priorities, untouched_zeros
from ray.rllib._distro.speed.replay.stored_episode import StoredEpisode


class StoredSteps:
    def __init__(self, capacity: int) -> None:
        self.episodes: dict[int, StoredEpisode] = {}  # Their numbers have no gaps.
        self.priorities = Priorities(capacity)
        # For each node: its episode's number plus one, and its step in that episode.
        self.episode_of = untouched_zeros(self.priorities.size, np.uint32)
        self.step_of = untouched_zeros(self.priorities.size, np.uint32)
        self.count = self.arrived = self.nodes_used = 0

    def store(self, number: int, chunk: Any, priority: float) -> None:
        count = len(chunk)
        arrivals = range(self.arrived, self.arrived + count)
        if number in self.episodes:
            self.episodes[number].lengthen(chunk, arrivals)
        else:
            self.episodes[number] = StoredEpisode(copy_episode(chunk), arrivals)
        nodes, end = self.priorities.take(count), self.episodes[number].length
        self.episode_of[nodes], self.step_of[nodes] = number + 1, np.arange(end - count, end)
        self.priorities.set(nodes, priority)
        self.nodes_used = max(self.nodes_used, int(nodes.max()) + 1)
        self.count += count
        self.arrived += count

    def drop_episodes_before(self, end: int) -> None:
        first, numbers = next(iter(self.episodes)), self.episode_of[: self.nodes_used]
        arrivals = [self.episodes.pop(number).whole()[1] for number in range(first, end)]
        nodes = np.flatnonzero((numbers > 0) & (numbers <= end))
        self._release(self._in_order_of_arrival(nodes, arrivals, first))

    def drop_oldest(self, count: int) -> tuple[int, int]:
        """Returns how many steps and episodes went. The others are numbered anew."""
        if not self.episodes:
            return 0, 0
        first, episodes = next(iter(self.episodes)), list(self.episodes.values())
        arrivals = _oldest_arrivals(episodes, count)
        lost = np.array([len(oldest) for oldest in arrivals], np.uint32)
        stays = lost < [episode.length for episode in episodes]
        ended = len(episodes) - int(stays.sum())

        nodes = np.flatnonzero(self.episode_of[: self.nodes_used])
        places = self.episode_of[nodes] - np.uint32(first + 1)
        gone = self.step_of[nodes] < lost[places]
        self._release(self._in_order_of_arrival(nodes[gone], arrivals, first))
        nodes, places = nodes[~gone], places[~gone]
        self.step_of[nodes] -= lost[places]
        self.episode_of[nodes] = (first + ended + stays.cumsum())[places]

        self.episodes = {}
        for number, place in enumerate(np.flatnonzero(stays), first + ended):
            self.episodes[number] = episodes[place]
            if lost[place]:
                episodes[place].trim(int(lost[place]))
        return int(lost.sum()), ended

    def _release(self, nodes: Any) -> None:
        self.priorities.release(nodes)
        self.episode_of[nodes] = 0
        self.count -= len(nodes)

    def _in_order_of_arrival(self, nodes: Any, arrivals: list[Any], first: int) -> Any:
        """`arrivals` has those of each episode, from the one with the number `first`."""
        if not len(nodes):
            return nodes
        starts = np.cumsum([0, *map(len, arrivals)])
        places = starts[self.episode_of[nodes] - np.uint32(first + 1)] + self.step_of[nodes]
        return nodes[np.concatenate(arrivals)[places].argsort()]

    def as_episodes_and_index(self) -> tuple[list[Any], list[tuple[int, ...]]]:
        """RLlib's `episodes` and `_indices`."""
        whole = [stored.whole() for stored in self.episodes.values()]
        nodes, first = np.flatnonzero(self.episode_of), next(iter(self.episodes), 0)
        nodes = self._in_order_of_arrival(nodes, [arrivals for _, arrivals in whole], first)
        columns = (self.episode_of[nodes] - 1, self.step_of[nodes], nodes)
        index = list(zip(*(column.tolist() for column in columns), strict=True))
        return [episode for episode, _ in whole], index

    def take_over(self, episodes: Iterable[Any], state: dict[str, Any]) -> None:
        """Fills an empty store from the state of RLlib's own buffer."""
        arrivals: dict[int, list[int]] = {}
        for arrival, (number, _, _) in enumerate(state["_indices"]):
            arrivals.setdefault(number, []).append(arrival)
        for number, episode in enumerate(episodes, state["_num_episodes_evicted"]):
            self.episodes[number] = StoredEpisode(episode, arrivals[number])
        numbers, steps, nodes = np.array(state["_indices"], np.intp).reshape(-1, 3).T
        self.episode_of[nodes], self.step_of[nodes] = numbers + 1, steps
        self.priorities.set(nodes, np.array(state["_sum_segment"][self.priorities.size :])[nodes])
        self.priorities.set_free_nodes(state["_free_nodes"])
        self.count = self.arrived = len(nodes)
        self.nodes_used = int(nodes.max(initial=-1)) + 1


def _oldest_arrivals(episodes: list[StoredEpisode], count: int) -> list[Any]:
    """For each episode, the arrivals of its steps that are among the `count` oldest of all."""
    oldest = np.empty(0, np.int64)
    found = [oldest] * len(episodes)
    for place in np.argsort([episode.first_arrival for episode in episodes]):
        if len(oldest) == count and episodes[place].first_arrival > oldest[-1]:
            break  # No need to unpack the rest.
        found[place] = episodes[place].whole()[1][:count]
        oldest = np.sort(np.concatenate([oldest, found[place]]))[:count]
    return [arrivals[arrivals <= oldest[-1]] for arrivals in found]
