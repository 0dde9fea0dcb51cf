"""Turns the steps that were drawn into the columns of a batch, or into episodes of one step."""

from __future__ import annotations

from typing import Any

import numpy as np
from ray.rllib._distro.speed.episodes import discounted_sums, map_structure
from ray.rllib._distro.speed.replay.stored_episode import StoredEpisode
from ray.rllib.env.single_agent_episode import SingleAgentEpisode

# An episode, the position of a step in its arrays, and how many steps are taken from there.
Drawn = list[tuple[StoredEpisode, int, int]]


def _row(data: Any, at: int) -> Any:
    if type(data) is np.ndarray:
        return data[at]
    return map_structure(lambda part: part[at], data)


def _reward(stored: StoredEpisode, at: int, span: int, gamma: float) -> Any:
    if span == 1 and stored.rewards.ndim == 1:
        return np.float64(stored.rewards[at])
    return discounted_sums(stored.rewards[at : at + span][::-1], gamma)[-1]


def as_columns(drawn: Drawn, weights: Any, gamma: float) -> dict[str, Any]:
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


def as_episodes(drawn: Drawn, weights: Any, gamma: float) -> list[Any]:
    columns = as_columns(drawn, weights.tolist(), gamma)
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
