"""Plays a natively batched environment one episode at a time."""

from __future__ import annotations

from typing import Any

import gymnasium as gym
from gymnasium.vector import utils
from gymnasium.wrappers.vector import DictInfoToList


class FirstOfBatch(gym.Env):
    """If the batch holds more environments, they get the same actions, and are not scored."""

    def __init__(self, batch: Any) -> None:
        self.batch, self.metadata = DictInfoToList(batch), batch.metadata
        self.observation_space = batch.single_observation_space
        self.action_space = batch.single_action_space

    def _first(self, observations: Any) -> Any:
        return next(utils.iterate(self.batch.observation_space, observations))

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, Any]:
        observations, infos = self.batch.reset(seed=seed, options=options)
        return self._first(observations), infos[0]

    def step(self, action: Any) -> tuple[Any, ...]:
        count = self.batch.num_envs
        actions = utils.create_empty_array(self.action_space, count)
        actions = utils.concatenate(self.action_space, [action] * count, actions)
        observations, *others = self.batch.step(actions)
        return self._first(observations), *(column[0] for column in others)

    def render(self) -> Any:
        pictures = self.batch.render()
        return pictures if getattr(pictures, "ndim", 0) == 3 else pictures[0]

    def close(self) -> None:
        self.batch.close()
