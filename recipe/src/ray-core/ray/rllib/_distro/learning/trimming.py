"""Takes the first steps off an episode that a replay buffer holds."""

from __future__ import annotations

import copy
from typing import Any

import tree
from ray.rllib.env.multi_agent_episode import MultiAgentEpisode

SKIP = MultiAgentEpisode.SKIP_ENV_TS_TAG
# Dropped steps that stay as lookback. A recurrent network starts from the state of the last one.
LOOKBACK = 8


def trim(episode: Any, count: int, lookback: int = LOOKBACK) -> None:
    """Drops the first `count` steps of a `SingleAgentEpisode`."""
    if not count:
        return
    columns = [episode.observations, episode.infos, episode.actions, episode.rewards]
    for column in [*columns, *episode.extra_model_outputs.values()]:
        kept = min(column.lookback + count, max(column.lookback, lookback))
        column.data = _from_row(column, column.lookback + count - kept)
        column.lookback = kept
    episode.t_started += count


def _from_row(column: Any, first: int) -> Any:
    if column.finalized:
        return tree.map_structure(lambda data: data[first:], column.data)
    return column.data[first:]


def trim_team(episode: Any, count: int) -> dict[Any, int]:
    """Drops `count` env steps of a `MultiAgentEpisode`. Returns how many each agent lost."""
    lost = {}
    for agent, own in list(episode.agent_episodes.items()):
        times = episode.env_t_to_agent_t[agent]
        times.data, times.lookback = times.data[times.lookback + count :], 0
        first = next((time for time in times.data if time != SKIP), own.t)
        lost[agent] = len(own) if count == len(episode) else first - own.t_started
        trim(own, lost[agent], lookback=0)
        _turn_back_clock(episode, agent, own.t_started)
        if own.is_done and not len(own):
            episode._del_agent(agent)
    episode.env_t_started += count
    return lost


def fitted(chunk: Any, stored: Any) -> Any:
    """A chunk of a `MultiAgentEpisode` that goes on from `stored`, which may be None.

    RLlib's buffers can only sample from agents whose time starts at 0. So where the start of an
    episode is no longer stored, each agent counts from its first stored step.
    """
    if not (chunk if stored is None else stored).env_t_started:
        return chunk
    chunk, known = copy.deepcopy(chunk), {} if stored is None else stored.agent_episodes
    observations = len(chunk) + 1 + (0 if stored is None else len(stored))
    for agent, own in chunk.agent_episodes.items():
        _turn_back_clock(chunk, agent, own.t_started - (known[agent].t if agent in known else 0))
        times = chunk.env_t_to_agent_t[agent]
        # An agent that joins is marked absent for every step since the reset.
        if agent not in known and set(times.data[:-observations]) == {SKIP}:
            times.data, times.lookback = times.data[-observations:], 0
    return chunk


def _turn_back_clock(episode: Any, agent: Any, steps: int) -> None:
    own, times = episode.agent_episodes[agent], episode.env_t_to_agent_t[agent]
    own.t_started, own.t = own.t_started - steps, own.t - steps
    episode.agent_t_started[agent] = own.t_started
    times.data = [time if time == SKIP else time - steps for time in times.data]
