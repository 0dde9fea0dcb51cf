"""Environments that follow their own random numbers, and remember what they were told to do."""

import gymnasium as gym
import numpy as np
from gymnasium.spaces import Box, Discrete
from ray.rllib.env.multi_agent_env import MultiAgentEnv

taken = []  # The actions that this process's environments have received.


class Slope(gym.Env):
    """Ends by a fall, or with `limit` also by the clock. It takes no seed, unless `seeded`."""

    def __init__(self, config, stream=0):
        self.observation_space = config.get("observations", Box(-1, 1, (3,)))
        self.action_space = config.get("actions", Discrete(3))
        if config.get("unit"):
            self.action_space = Box(-1, 1, (2,))
        self.limit, self.seeded = config.get("limit"), config.get("seeded")
        self.stream = [getattr(config, "worker_index", 0), stream]
        self.index = getattr(config, "vector_index", 0)
        self.rewind()

    def rewind(self):
        self.random = np.random.default_rng(self.stream)

    def observe(self):
        self.seen = self.random.uniform(-1, 1, 3).astype(np.float32)
        return self.seen

    def reset(self, *, seed=None, options=None):
        if self.seeded and seed is not None:
            self.random = np.random.default_rng(seed)
        self.age = 0
        return self.observe(), {}

    def step(self, action):
        taken.append(np.ravel(action).tolist())
        self.age += 1
        reward = float(np.ravel(action)[0] * self.seen[0])
        fell = bool(self.age > 2 and self.random.random() < 0.2)
        return self.observe(), reward, fell, not fell and self.age == self.limit, {}


class Team(MultiAgentEnv):
    def __init__(self, config):
        super().__init__()
        self.slopes = {agent: Slope(config, agent) for agent in range(config.get("agents", 2))}
        self.possible_agents = list(self.slopes)
        self.agents = list(self.slopes)
        self.observation_spaces = {a: slope.observation_space for a, slope in self.slopes.items()}
        self.action_spaces = {a: slope.action_space for a, slope in self.slopes.items()}

    def reset(self, *, seed=None, options=None):
        return {agent: slope.reset()[0] for agent, slope in self.slopes.items()}, {}

    def step(self, actions):
        steps = {agent: self.slopes[agent].step(action) for agent, action in actions.items()}
        seen, rewards = ({agent: step[i] for agent, step in steps.items()} for i in range(2))
        ended = dict.fromkeys([*steps, "__all__"], steps[0][2])
        return seen, rewards, ended, dict.fromkeys(ended, False), {}


TORQUES = {"actions": Box(-2, 2, (2,))}


def own_policy(agent, *_, **__):
    return f"p{agent % 2}"


def take():
    found, taken[:] = taken[:], []
    return found


def actions_of(algorithm):
    """All since the last call, runner by runner."""
    group = algorithm.env_runner_group
    each = group.foreach_env_runner(lambda runner: (runner.worker_index, take()))
    return [actions for _, actions in sorted(each)]


def recording(config, episodes=8):
    """Columns for each episode of a random policy."""
    env, random = Slope(config), np.random.default_rng(1)
    names = ("obs", "actions", "new_obs", "rewards", "terminateds", "truncateds")
    for _ in range(episodes):
        steps, (seen, _) = [], env.reset()
        while not steps or not any(steps[-1][-2:]):
            discrete = isinstance(env.action_space, Discrete)
            action = random.integers(3) if discrete else random.uniform(-1, 1, 2).astype("f")
            steps.append((seen, action, *env.step(action)[:4]))
            seen = steps[-1][2]
        yield {name: np.array([step[i] for step in steps]) for i, name in enumerate(names)}
    take()
