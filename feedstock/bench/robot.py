"""An environment with a robot's shapes, which itself costs next to nothing."""

from __future__ import annotations

from typing import Any

import gymnasium as gym
import numpy as np

SENSORS, MOTORS, EPISODE = 17, 6, 1000  # As HalfCheetah.


class Robot(gym.Env):
    """Its config may have `discrete`, `camera` (the side of the image) and `floats`."""

    def __init__(self, config: dict[str, Any] | None = None) -> None:
        config, random = config or {}, np.random.default_rng(0)
        self.discrete = config.get("discrete", False)
        motors = gym.spaces.Box(-1, 1, (MOTORS,))
        self.action_space = gym.spaces.Discrete(MOTORS) if self.discrete else motors
        if side := config.get("camera"):
            self.frames = random.integers(0, 256, (61, side, side, 3), np.uint8)
            self.observation_space = gym.spaces.Box(0, 255, (side, side, 3), np.uint8)
            if config.get("floats"):
                self.frames = self.frames / np.float32(255)
                self.observation_space = gym.spaces.Box(0, 1, (side, side, 3))
        else:
            self.frames = random.standard_normal((997, SENSORS), np.float32)
            self.observation_space = gym.spaces.Box(-np.inf, np.inf, (SENSORS,))
        self.frame = self.age = 0

    def look(self) -> Any:
        self.frame = (self.frame + 1) % len(self.frames)
        return self.frames[self.frame].copy()

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, Any]:
        self.age = 0
        return self.look(), {}

    def step(self, action: Any) -> tuple[Any, ...]:
        self.age += 1
        reward = float(action == self.frame % MOTORS if self.discrete else -abs(action[0] - 0.5))
        return self.look(), reward / 10, False, self.age >= EPISODE, {}
