"""Ordinary spaces, and environments whose every observation is known in advance."""

import copy
import functools

import gymnasium as gym
import numpy as np
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Tuple
from ray.rllib.env.multi_agent_env import MultiAgentEnv

STEPS = 8
SOLO = "solo"
TEAM = ("right", "left")

# Keywords, unlike a dict, keep their order, which is never alphabetical here.
OBSERVATIONS = {
    "float32": Box(2, 9, (3,), np.float32),
    "float64": Box(2, 9, (3,), np.float64),
    "scalar": Box(2, 9, (), np.float32),
    "image": Box(0, 255, (64, 64, 3), np.uint8),
    "discrete": Discrete(4),
    "multidiscrete": MultiDiscrete([3, 2]),
    "multibinary": MultiBinary(3),
    "dict": Dict(
        q=Box(2, 3, (2,)),
        goal=Box(-9, -8, (2,)),
        arm=Dict(mode=Discrete(3), battery=Box(4, 5, ()), feet=Tuple([MultiBinary(2)])),
    ),
    "tuple": Tuple(
        [Box(2, 3, (2,), np.float64), Dict(z=MultiDiscrete([2, 3]), a=Box(6, 7, (2, 2)))]
    ),
    "camera": Dict(mode=Discrete(3), camera=Box(0, 255, (42, 42, 1), np.uint8)),
}
ACTIONS = {
    "discrete": Discrete(3),
    "multidiscrete": MultiDiscrete([2, 3]),
    "float32": Box(np.float32([2, -30]), np.float32([5, -10])),
    "float64": Box(-0.1, 0.3, (1,), np.float64),
    "unbounded": Box(-np.inf, np.inf, (2,)),
    "dict": Dict(move=Box(2, 5, (2,)), grip=Discrete(2)),
    "tuple": Tuple([Discrete(3), Dict(z=Box(2, 5, (1,), np.float64), a=Box(-9, -8, (1,)))]),
}


def samples(space, count, seed):
    space = copy.deepcopy(space)
    space.seed(seed)
    return [as_people_write_it(space, space.sample()) for _ in range(count)]


def as_people_write_it(space, value):
    """With keys in another order than the space's, and NumPy scalars for 0-d arrays."""
    if isinstance(space, Dict):
        return {key: as_people_write_it(space[key], value[key]) for key in reversed(list(space))}
    if isinstance(space, Tuple):
        return tuple(map(as_people_write_it, space, value))
    return value[()]


@functools.cache
def observations(name, agent=SOLO):
    """What `agent` observes in every episode: after the reset, and after each step."""
    return samples(OBSERVATIONS[name], STEPS + 1, seed=(SOLO, *TEAM).index(agent))


def flat(space, value):
    """The numbers that a model must receive: keys in alphabetical order, choices one-hot."""
    if isinstance(space, Dict):
        return np.concatenate([flat(space[key], value[key]) for key in sorted(space)])
    if isinstance(space, Tuple):
        return np.concatenate(list(map(flat, space, value)))
    return np.float32(gym.spaces.flatten(space, np.asarray(value)))


class Robot(gym.Env):
    """Replays `observations`, and raises on an action outside its space."""

    def __init__(self, config, agent=SOLO):
        self.observation_space = OBSERVATIONS[config["observation"]]
        self.action_space = ACTIONS[config["action"]]
        self.agent = agent
        self.script = observations(config["observation"], agent)

    def reset(self, *, seed=None, options=None):
        self.time = 0
        return copy.deepcopy(self.script[0]), {}

    def step(self, action):
        assert action in self.action_space, f"{action!r} is outside {self.action_space}"
        self.time += 1
        reward = float(np.tanh(flat(self.action_space, action)[0] - self.time % 3))
        return copy.deepcopy(self.script[self.time]), reward, self.time == STEPS, False, {}


class Team(MultiAgentEnv):
    """A Robot for each agent, each with observations of its own."""

    def __init__(self, config):
        super().__init__()
        self.robots = {agent: Robot(config, agent) for agent in TEAM}
        self.agents, self.possible_agents = list(TEAM), list(TEAM)
        self.observation_spaces = {a: r.observation_space for a, r in self.robots.items()}
        self.action_spaces = {a: r.action_space for a, r in self.robots.items()}

    def reset(self, *, seed=None, options=None):
        return {agent: robot.reset()[0] for agent, robot in self.robots.items()}, {}

    def step(self, actions):
        steps = {agent: robot.step(actions[agent]) for agent, robot in self.robots.items()}
        seen, rewards, ended = ({a: step[i] for a, step in steps.items()} for i in range(3))
        return seen, rewards, {**ended, "__all__": all(ended.values())}, {"__all__": False}, {}


def recorded_steps(env_config, episodes=6):
    """A Robot's steps under random actions, each a dict, for the offline algorithms."""
    robot = Robot(env_config)
    for episode in range(episodes):
        observation, _ = robot.reset()
        for action in samples(robot.action_space, STEPS, seed=episode):
            following, reward, terminated, truncated, _ = robot.step(action)
            yield {
                "eps_id": episode,
                "obs": observation,
                "actions": action,
                "new_obs": following,
                "rewards": reward,
                "terminateds": terminated,
                "truncateds": truncated,
            }
            observation = following
