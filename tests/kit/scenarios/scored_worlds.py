"""Small environments whose returns depend on the seed and on every action."""

import gymnasium as gym
import numpy as np
from gymnasium.spaces import Box
from ray.rllib.env.multi_agent_env import MultiAgentEnv


class Slider(gym.Env):
    """Is paid for staying near 0, and draws where it is."""

    observation_space, action_space = Box(-np.inf, np.inf, (2,)), Box(-3, 3, (1,))

    def __init__(self, config=None):
        self.steps = (config or {}).get("steps", 5)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time, self.place = 0, self.np_random.uniform(-4, 4)
        return self.look(), {}

    def look(self):
        return np.float32([self.place + 50, self.time])

    def step(self, action):
        self.time, self.place = self.time + 1, self.place + float(action[0])
        return self.look(), -abs(self.place), False, self.time == self.steps, {}

    def render(self):
        if self.render_mode == "rgb_array":
            return np.full((9, 15, 3), 20 * self.time, np.uint8)


class Relay(MultiAgentEnv):
    """Two agents move one slider in turn."""

    def __init__(self, config=None):
        super().__init__()
        self.slider, self.agents = Slider({"steps": 6}), ["a", "b"]
        self.possible_agents = list(self.agents)
        self.observation_spaces = dict.fromkeys("ab", Slider.observation_space)
        self.action_spaces = dict.fromkeys("ab", Slider.action_space)

    def reset(self, *, seed=None, options=None):
        return {"a": self.slider.reset(seed=seed)[0]}, {}

    def step(self, actions):
        ((agent, action),) = actions.items()
        seen, reward, _, cut, _ = self.slider.step(action)
        reward *= self.slider.time > 1  # RLlib drops what comes before an agent's first action.
        following = "ab" if cut else "b" if agent == "a" else "a"
        ended = dict.fromkeys([*following, "__all__"], cut)
        return (
            dict.fromkeys(following, seen),
            dict.fromkeys(following, reward),
            ended,
            {"__all__": False},
            {},
        )


gym.register("Slider-v0", lambda **config: Slider(config))
