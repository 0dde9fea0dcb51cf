"""Tasks so small that their values and best actions can be worked out by hand."""

from dataclasses import dataclass

import gymnasium as gym
import numpy as np
from gymnasium.spaces import Box, Discrete
from ray.rllib.env.multi_agent_env import MultiAgentEnv

GAMMA = 0.7
FOR_EVER = 1 / (1 - GAMMA)  # The value of a reward of 1 at every step.
SEEN = np.eye(5, dtype=np.float32)
_STRIPES = np.kron(SEEN[:, :, None, None], np.ones((1, 2, 10, 3)))  # Five images of 10 by 10.
_BYTES = np.uint8(60 + 195 * _STRIPES)
# The ways to show the five states: the space, and the observation of each.
VIEWS = {
    "one-hot": (Box(0, 1, (5,)), SEEN),
    "far": (Box(100, 101, (5,)), SEEN + 100),
    "far-unbounded": (Box(-np.inf, np.inf, (5,)), SEEN + 100),
    "bytes": (Box(0, 255, (10, 10, 3), np.uint8), _BYTES),
    "floats": (Box(0, 1, (10, 10, 3)), np.float32(_BYTES / 255)),
}


@dataclass(frozen=True)
class Step:
    """On a best path: what is seen, its value, and the best of the two actions if one is better."""

    seen: int
    value: float
    best: int | None = None


class Task(gym.Env):
    """With a Box, an action is good if it is near -0.5 for 0, or near 0.5 for 1.

    The config may hold `box`, its `bounds`, a `reward_scale`, and a `view` from VIEWS. The tasks
    below are written for bounds of -1 and 1, and a scale of 1.
    """

    observation_space = VIEWS["one-hot"][0]
    paths: tuple[tuple[Step, ...], ...]
    sign_decides = False  # Whether every action on the right side of 0 is as good as another.
    tolerance = None  # For the values, where chance makes them less exact than usual.

    def __init__(self, config):
        low, high = config.get("bounds", (-1, 1))
        self.middle, self.reach = (high + low) / 2, (high - low) / 2
        self.action_space = Box(low, high, (1,)) if config.get("box") else Discrete(2)
        self.observation_space, self.shown = VIEWS[config.get("view", "one-hot")]
        self.reward_scale = config.get("reward_scale", 1)
        self.risks_taken = 0

    def within_one(self, action):
        if isinstance(self.action_space, Discrete):
            return action
        return (action - self.middle) / self.reach

    def is_unlucky(self):
        """One time in ten. No observation tells when, and a count keeps the mean exact."""
        self.risks_taken += 1
        return self.risks_taken % 10 == 5

    def fit(self, action, wanted):
        if isinstance(self.action_space, Discrete):
            return float(action == wanted)
        return float(1 - (action[0] - wanted + 0.5) ** 2 * 0.4)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time, self.cue = 0, int(self.np_random.integers(2))
        return self.shown[self.first()], {}

    def first(self):
        return 0

    def step(self, action):
        self.time += 1
        seen, reward, terminated, truncated = self.move(self.within_one(action))
        return self.shown[seen], reward * self.reward_scale, terminated, truncated, {}


class TrueEnd(Task):
    """The last observation is one that has a value elsewhere, which must not count."""

    paths = ((Step(0, 1 + GAMMA + GAMMA**2), Step(1, 1 + GAMMA), Step(2, 1)),)

    def move(self, _):
        return self.time % 3, 1.0, self.time == 3, False


class TimeLimit(Task):
    """It never truly ends. The last observation is worth more than the next episode's first."""

    paths = ((Step(0, GAMMA**2 * FOR_EVER), Step(1, GAMMA * FOR_EVER), Step(2, FOR_EVER)),)

    def move(self, _):
        return min(self.time, 2), float(self.time > 2), False, self.time == 5


class Delayed(Task):
    """The first action pays two steps later, and the other one a little at once."""

    paths = ((Step(0, 2 * GAMMA**2, best=1), Step(1, 2 * GAMMA), Step(2, 2)),)
    sign_decides = True

    def move(self, action):
        if self.time == 1:
            self.waits = np.ravel(action)[0] > 0
        reward = 2.0 * (self.time == 3) if self.waits else 0.3 * (self.time == 1)
        return min(self.time, 2) + (0 if self.waits else 2), reward, self.time == 3, False


class Choice(Task):
    paths = ((Step(0, 1, best=0),), (Step(1, 1, best=1),))

    def first(self):
        return self.cue

    def move(self, action):
        return 2, self.fit(action, self.cue), True, False


class Memory(Choice):
    """The cue is gone when the choice is made."""

    paths = tuple((Step(cue, GAMMA), Step(2, 1, best=cue)) for cue in (0, 1))

    def move(self, action):
        return 2, self.fit(action, self.cue) * (self.time == 2), self.time == 2, False


class RareLoss(Task):
    """It pays 2, but one time in ten it costs 8. The mean is 1, and Huber's loss finds 1.9."""

    paths = ((Step(0, 1),),)
    tolerance = 0.25

    def move(self, _):
        return 2, -8.0 if self.is_unlucky() else 2.0, True, False


class Gamble(Task):
    """Action 0 pays 1. The other pays 2, but one time in ten it costs 28, so its mean is -1."""

    paths = ((Step(0, 1, best=0),),)
    sign_decides = True
    tolerance = 0.25

    def move(self, action):
        if np.ravel(action)[0] <= 0:
            return 2, 1.0, True, False
        return 2, -28.0 if self.is_unlucky() else 2.0, True, False


class Pair(MultiAgentEnv):
    """Agent 0 earns 1 for each of its steps, and agent 1 earns 2."""

    def __init__(self, config):
        super().__init__()
        self.possible_agents = [0, 1]
        self.each = Task(config)
        self.observation_spaces = dict.fromkeys((0, 1), self.each.observation_space)
        self.action_spaces = dict.fromkeys((0, 1), self.each.action_space)

    def reset(self, *, seed=None, options=None):
        self.time, self.agents = 0, [0, 1]
        return dict.fromkeys(self.first, self.each.shown[0]), {}

    def step(self, actions):
        self.time += 1
        seen, ended = self.move(actions)
        rewards = {agent: (1.0 + agent) * self.each.reward_scale for agent in actions}
        cut = dict.fromkeys((*seen, "__all__"), self.time == 6)
        return seen, dict.fromkeys(seen, 0.0) | rewards, ended | {"__all__": False}, cut, {}


class InTurn(Pair):
    first = (0,)
    paths_of = (((Step(0, FOR_EVER),),), ((Step(0, 2 * FOR_EVER),),))

    def move(self, _):
        agents = (0, 1) if self.time == 6 else (self.time % 2,)
        return dict.fromkeys(agents, self.each.shown[0]), {}


class OneLeaves(Pair):
    first = (0, 1)
    paths_of = (
        ((Step(0, 1 + GAMMA), Step(1, 1)),),
        ((Step(0, 2 * FOR_EVER), Step(1, 2 * FOR_EVER)),),
    )

    def move(self, actions):
        ended = {agent: agent == 0 and self.time == 2 for agent in actions}
        return dict.fromkeys(actions, self.each.shown[1]), ended


TASKS = {
    "true-end": TrueEnd,
    "time-limit": TimeLimit,
    "delayed": Delayed,
    "choice": Choice,
    "memory": Memory,
    "rare-loss": RareLoss,
    "gamble": Gamble,
    "in-turn": InTurn,
    "one-leaves": OneLeaves,
}


def recording(env, expert, steps=240):
    """Whole episodes, each a list of steps, of a random policy or of one that is always right."""
    episodes, box = [], isinstance(env.action_space, Box)
    env.action_space.seed(0)
    while sum(map(len, episodes)) < steps:
        (seen, _), episode, done = env.reset(seed=len(episodes)), [], False
        while not done:
            right = np.float32([env.middle + env.reach * (env.cue - 0.5)]) if box else env.cue
            action = right if expert else env.action_space.sample()
            following, reward, terminated, truncated, _ = env.step(action)
            episode.append(
                {"obs": seen, "actions": action, "new_obs": following, "rewards": reward}
                | {"terminateds": terminated, "truncateds": truncated, "eps_id": len(episodes)}
            )
            seen, done = following, terminated or truncated
        episodes.append(episode)
    return episodes
