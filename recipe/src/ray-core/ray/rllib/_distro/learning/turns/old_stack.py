"""Completes what the old API stack has recorded of one step of an environment."""

from __future__ import annotations

from typing import Any

import numpy as np
from ray.rllib.policy.sample_batch import SampleBatch


def complete(episode: Any, seen: Any, rewards: dict[Any, Any], terminateds: Any) -> None:
    """`seen` holds the observations that the environment gave, without those that RLlib made up."""
    counted = vars(episode).setdefault("_counted_steps", {})
    for agent in dict.fromkeys([*seen, *rewards, *episode._agent_collectors]):
        steps = len(episode._agent_reward_history.get(agent, ()))
        if steps == counted.get(agent, 0):
            _count_unearned(episode, agent, rewards.get(agent))
        elif agent not in seen and not (terminateds["__all__"] or terminateds.get(agent)):
            _end_at_a_time_limit(episode, agent)
        counted[agent] = steps


def _count_unearned(episode: Any, agent: Any, reward: Any) -> None:
    """A reward before the agent's first action, or after its end, is part of the return."""
    if agent == "__all__" or reward is None or not np.any(reward):
        return
    episode.total_reward += reward
    if agent in episode._agent_to_policy:
        episode.agent_rewards[agent, episode.policy_for(agent)] += reward


def _end_at_a_time_limit(episode: Any, agent: Any) -> None:
    """RLlib has recorded a true end, and a random observation. The last real one stands in."""
    buffers = episode._agent_collectors[agent].buffers
    for part in buffers[SampleBatch.OBS]:
        part[-1] = part[-2]
    buffers[SampleBatch.TERMINATEDS][0][-1] = episode._last_terminateds[agent] = False
    buffers[SampleBatch.TRUNCATEDS][0][-1] = episode._last_truncateds[agent] = True
