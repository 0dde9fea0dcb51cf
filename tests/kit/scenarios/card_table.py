"""A game in which agents take turns unevenly, and everything that happens is known beforehand."""

import numpy as np
from gymnasium.spaces import Box, Discrete
from ray.rllib.env.multi_agent_env import MultiAgentEnv

# Whose turn each step is. "c" joins late and waits long, and "d" is paid but never plays.
TURNS = "abaabbabcabbaabcab"
# At every step, "a" is paid 1, "b" 10, and so on, whether or not they have acted yet.
WAGES = {"a": 1.0, "b": 10.0, "c": 100.0, "d": 1000.0}
RETURNS = {agent: wage * len(TURNS) for agent, wage in WAGES.items()}


def earned(agent):
    """The reward of each of its actions: all that it is paid until its next turn."""
    turns = [time for time, player in enumerate(TURNS) if player == agent]
    return (np.diff([*turns, len(TURNS)]) * WAGES[agent]).tolist()


class CardTable(MultiAgentEnv):
    """An agent sees the number of its own turn, counted from 1.

    The config may hold the `shape` of that, and `silent_limit`, for an end by a time limit at
    which nobody gets an observation.
    """

    def __init__(self, config):
        super().__init__()
        self.shape, self.is_silent = config.get("shape", (1,)), config.get("silent_limit", False)
        self.agents = self.possible_agents = list(WAGES)
        self.observation_spaces = dict.fromkeys(WAGES, Box(0, 20, self.shape))
        self.action_spaces = dict.fromkeys(WAGES, Discrete(3))

    def look(self, agents):
        played = TURNS[: self.time]
        return {a: np.full(self.shape, played.count(a) + 1, np.float32) for a in agents}

    def reset(self, *, seed=None, options=None):
        self.time = 0
        return self.look(TURNS[0]), {}

    def step(self, actions):
        assert list(actions) == [TURNS[self.time]]
        self.time += 1
        is_over = self.time == len(TURNS)
        seen = self.look(("" if self.is_silent else "abcd") if is_over else TURNS[self.time])
        ended, cut = is_over and not self.is_silent, is_over and self.is_silent
        return seen, dict(WAGES), {"__all__": ended}, {"__all__": cut}, {}
