"""Slider behind Gymnasium's normalising wrappers, in the arrangements that users have."""

import gymnasium as gym
import numpy as np
from gymnasium import wrappers
from gymnasium.spaces import Box
from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.env.multi_agent_env import MultiAgentEnv

from scenarios.scored_worlds import Slider


class Normalized(gym.Wrapper):
    def __init__(self, config=None):
        self.observations = wrappers.NormalizeObservation(Slider(config))
        self.rewards = wrappers.NormalizeReward(self.observations)
        super().__init__(wrappers.RecordEpisodeStatistics(self.rewards))


class Clipped(gym.Wrapper):
    def __init__(self, config=None):
        env = wrappers.TransformObservation(Normalized(config), lambda x: x.clip(-1, 1), None)
        super().__init__(env)


def stepwise(env):
    """With a choice of three moves."""
    return wrappers.TransformAction(env, lambda move: [move - 1], gym.spaces.Discrete(3))


class Stepwise(gym.Wrapper):
    def __init__(self, config=None):
        super().__init__(stepwise(Normalized(config)))


class Holder(gym.Env):
    """No wrapper, and its code alone says what becomes of an observation."""

    def __init__(self, config=None):
        self.clips = (config or {}).get("clips")
        self._inner = wrappers.ClipReward(Normalized(), -5, 5)
        self.observation_space = self._inner.observation_space
        self.action_space = self._inner.action_space

    def reset(self, *, seed=None, options=None):
        return self._inner.reset(seed=seed)

    def step(self, action):
        seen, *others = self._inner.step(action)
        return seen.clip(-1e6, 1e6) if self.clips else seen, *others


class Fragile(Normalized):
    """Fails once it is told to."""

    is_broken = False

    def step(self, action):
        if self.is_broken:
            raise OSError("The simulator has gone.")
        return super().step(action)


class Pair(MultiAgentEnv):
    """Each agent has a slider and a wrapper of its own, and b's sensor reads 100 more."""

    def __init__(self, config=None):
        super().__init__()
        self.agents, self.possible_agents = ["a", "b"], ["a", "b"]
        self.sliders = {
            "a": Slider(),
            "b": wrappers.TransformObservation(Slider(), lambda x: x + 100, None),
        }
        if not (config or {}).get("raw"):
            self.sliders = {a: wrappers.NormalizeObservation(s) for a, s in self.sliders.items()}
        self.observation_spaces = dict.fromkeys("ab", Box(-np.inf, np.inf, (2,)))
        self.action_spaces = dict.fromkeys("ab", Slider.action_space)

    def reset(self, *, seed=None, options=None):
        return {agent: env.reset(seed=seed)[0] for agent, env in self.sliders.items()}, {}

    def step(self, actions):
        steps = {agent: self.sliders[agent].step(action) for agent, action in actions.items()}
        seen, rewards, ended, cut = ({a: step[i] for a, step in steps.items()} for i in range(4))
        return seen, rewards, ended | {"__all__": False}, cut | {"__all__": all(cut.values())}, {}


class Sliders(gym.vector.VectorEnv):
    """Natively batched. Its first slider is Slider's twin."""

    def __init__(self, num_envs, steps=5):
        self.num_envs, self.steps = num_envs, steps
        self.metadata = {"autoreset_mode": gym.vector.AutoresetMode.NEXT_STEP}
        self.single_observation_space = Slider.observation_space
        self.single_action_space = Slider.action_space
        self.observation_space = gym.vector.utils.batch_space(Slider.observation_space, num_envs)
        self.action_space = gym.vector.utils.batch_space(Slider.action_space, num_envs)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time, self.places = 0, self.np_random.uniform(-4, 4, self.num_envs)
        return self.look(), {}

    def look(self):
        return np.float32([[place + 50, self.time] for place in self.places])

    def step(self, actions):
        never = np.zeros(self.num_envs, bool)
        if self.time == self.steps:
            return self.reset()[0], np.zeros(self.num_envs), never, never, {}
        self.time, self.places = self.time + 1, self.places + np.asarray(actions)[:, 0]
        return self.look(), -abs(self.places), never, never | (self.time == self.steps), {}

    def render(self):
        return [np.full((9, 15, 3), 20 * self.time, np.uint8)] * self.num_envs


class NormalizedSliders(gym.vector.VectorWrapper):
    def __init__(self, config):
        env = wrappers.vector.NormalizeObservation(Sliders(config["num_envs"]))
        super().__init__(wrappers.vector.NormalizeReward(env))


gym.register("Sliders-v0", vector_entry_point=Sliders)


def tiny(env, old_stack=False, **env_runners):
    config = PPOConfig().environment(env).debugging(seed=0)
    config.env_runners(**{"num_env_runners": 0} | env_runners)
    if old_stack:
        config.api_stack(
            enable_rl_module_and_learner=False, enable_env_runner_and_connector_v2=False
        )
    if config.enable_rl_module_and_learner:
        config.rl_module(model_config={"fcnet_hiddens": [8]})
    else:
        config.training(model={"fcnet_hiddens": [8]})
    return config.training(train_batch_size=40, minibatch_size=40, num_epochs=1)


def envs_of(runner):
    """Each as its class made it."""
    envs = runner.foreach_env(lambda env: env) if hasattr(runner, "async_env") else None
    return envs or [env.env.env for env in runner.env.unwrapped.envs]


def statistics(runner):
    """For each env, a row of all that its two wrappers have learned."""
    rows = []
    for env in envs_of(runner):
        both = env.get_wrapper_attr("obs_rms"), env.get_wrapper_attr("return_rms")
        rows.append(np.hstack([part for it in both for part in (it.count, it.mean, it.var)]))
    return np.array(rows)
