"""Cuts a `MultiAgentEpisode` by each agent's own steps, and keeps the rewards of no action.

RLlib cuts all agents at one step of the environment, which leaves an agent that waits for its
turn too little to look back on.
"""

from __future__ import annotations

import copy
import functools
from typing import Any

from ray.rllib.env.utils.infinite_lookback_buffer import InfiniteLookbackBuffer

SKIP = "S"  # `MultiAgentEpisode.SKIP_ENV_TS_TAG`


def extend(kind: Any) -> None:
    add_env_step, cut, stock_slice = kind.add_env_step, kind.cut, kind.slice

    @functools.wraps(add_env_step)
    def add_keeping_rewards(
        self: Any, observations: Any, actions: Any, rewards: Any, *others: Any, **keywords: Any
    ) -> None:
        unearned = self._hanging_rewards_begin.copy()
        for agent, reward in rewards.items():
            has_acted = actions.get(agent) is not None or agent in self._hanging_actions_end
            if not has_acted and agent != "__all__" and reward:
                unearned[agent] = unearned.get(agent, 0.0) + reward
        add_env_step(self, observations, actions, rewards, *others, **keywords)
        self._hanging_rewards_begin = unearned

    @functools.wraps(cut)
    def cut_by_own_steps(self: Any, len_lookback_buffer: int = 0) -> Any:
        has_turns = _has_turns(self) and not self.is_done
        successor = (_successor if has_turns else cut)(self, len_lookback_buffer)
        successor._hanging_rewards_begin = self._hanging_rewards_begin.copy()
        return successor

    @functools.wraps(stock_slice)
    def slice_by_own_steps(self: Any, slice_: Any, *, len_lookback_buffer: Any = None) -> Any:
        start, stop, step = slice_.indices(len(self))
        if step == 1 and _has_turns(self):
            # The two ways in which RLlib shares an env runner's chunk out among several learners.
            is_first_share = start == 0 and (self.env_t_started or self.is_numpy)
            if is_first_share or len_lookback_buffer is not None:
                return _share(self, start, stop, len_lookback_buffer or 0)
        return stock_slice(self, slice_, len_lookback_buffer=len_lookback_buffer)

    kind.add_env_step, kind.cut = add_keeping_rewards, cut_by_own_steps
    kind.slice = slice_by_own_steps


def count_unearned(episode: Any, by_agent: dict[str, float], by_module: dict[Any, float]) -> Any:
    """Adds the rewards that belong to no action to an episode's returns, and gives their sum."""
    for agent, reward in episode._hanging_rewards_begin.items():
        by_agent[str(agent)] += reward
        by_module[episode.module_for(agent)] += reward
    return sum(episode._hanging_rewards_begin.values())


def _has_turns(episode: Any) -> bool:
    """Whether some agent has missed a step before its end."""
    for agent, own in episode.agent_episodes.items():
        times = episode.env_t_to_agent_t[agent].data
        if SKIP in (times[: times.index(own.t)] if own.is_done and own.t in times else times):
            return True
    return False


def _successor(episode: Any, lookback: int) -> Any:
    """`MultiAgentEpisode.cut`"""
    living = {agent: own for agent, own in episode.agent_episodes.items() if not own.is_done}
    waits = [
        _last_times(episode, agent)[::-1].index(living[agent].t)
        for agent in episode._hanging_actions_end
    ]
    window = min(max([lookback, *waits]), len(episode) + episode._len_lookback_buffers)
    successor = _empty(episode, episode.env_t, episode.env_t)
    successor._len_lookback_buffers = window
    for agent, own in living.items():
        times = _last_times(episode, agent)[-window - 1 :]
        reach = max([lookback, *(own.t - time for time in times if time != SKIP)])
        _add(successor, own, own.cut(reach), InfiniteLookbackBuffer(times, window))
    successor._hanging_actions_end = episode._hanging_actions_end.copy()
    successor._hanging_rewards_end = episode._hanging_rewards_end.copy()
    successor._hanging_extra_model_outputs_end = episode._hanging_extra_model_outputs_end.copy()
    successor._custom_data = copy.deepcopy(episode.custom_data)
    return successor


def _share(episode: Any, start: int, stop: int, lookback: int) -> Any:
    """The steps that each agent has finished between two steps of the environment."""
    share = _empty(episode, episode.env_t_started + start, episode.env_t_started + stop)
    if stop == len(episode):
        share.is_terminated, share.is_truncated = episode.is_terminated, episode.is_truncated
    for agent, own in episode.agent_episodes.items():
        times = _last_times(episode, agent)[-len(episode) - 1 :]
        first, last = (
            max([own.t_started, *(time for time in times[1 : end + 1] if time != SKIP)])
            for end in (start, stop)
        )
        if first < last:
            steps = slice(first - own.t_started, last - own.t_started)
            part = own.slice(steps, len_lookback_buffer=max(lookback, own.actions.lookback))
            _add(share, own, part, InfiniteLookbackBuffer(times[start : stop + 1]))
    return share


def _last_times(episode: Any, agent: Any) -> list[Any]:
    """Counted from the end, because RLlib misplaces the start for an agent that joined late."""
    count = episode._len_lookback_buffers + len(episode) + 1
    times = episode.env_t_to_agent_t[agent].data[-count:]
    return [SKIP] * (count - len(times)) + list(times)


def _empty(episode: Any, start: int, stop: int) -> Any:
    empty = type(episode)(
        episode.id_,
        observation_space=episode.observation_space,
        action_space=episode.action_space,
        env_t_started=start,
        agent_module_ids=dict(episode._agent_to_module_mapping),
        agent_to_module_mapping_fn=episode.agent_to_module_mapping_fn,
    )
    empty.env_t = stop
    return empty


def _add(episode: Any, whole: Any, part: Any, times: Any) -> None:
    agent = whole.agent_id
    part.agent_id, part.module_id, part.multi_agent_episode_id = agent, whole.module_id, episode.id_
    episode.agent_episodes[agent] = part
    episode.agent_t_started[agent] = part.t_started
    episode.env_t_to_agent_t[agent] = times
