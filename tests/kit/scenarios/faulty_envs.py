"""Environments that are slow, hang, fail or give numbers that are not finite."""

import importlib.util
import os
import time
from pathlib import Path

import gymnasium as gym
import numpy as np
from gymnasium.spaces import Box, Dict, Discrete, Tuple
from ray.rllib.env.multi_agent_env import MultiAgentEnv

# "new" is the new API stack, and the others are the old one's frameworks.
MODES = ("new", "torch") if importlib.util.find_spec("torch") else ("tf2",)
VECTOR = Box(-np.inf, np.inf, (3,), np.float64)


class MotorError(Exception):
    pass


class Faulty(gym.Env):
    """Episodes have 5 steps. `at` counts this instance's steps, and a reset has the last number."""

    def __init__(self, config):
        self.config, self.steps, self.time = config, 0, 0
        self.is_affected = config.get("runner") in (None, getattr(config, "worker_index", None))
        self.observation_space = VECTOR
        if config.get("nested"):
            self.observation_space = Dict(arm=Tuple([Discrete(2), VECTOR]), mask=VECTOR)
        self.action_space = Box(-1, 1, (1,)) if config.get("box") else Discrete(3)

    def strikes(self, fault):
        config = self.config
        if not self.is_affected or fault != config.get("fault"):
            return False
        if config.get("at", self.steps) != self.steps:
            return False
        if "lives" in config:  # Files count across restarts.
            used = len(list(Path(config["folder"]).iterdir()))
            Path(config["folder"], str(used)).touch()
            return used in config["lives"]
        return True

    def observation(self, fault):
        seen = np.array([0.1, self.config["value"] if self.strikes(fault) else 0.2, self.time / 5])
        if not self.config.get("nested"):
            return seen
        return {"arm": (1, seen), "mask": np.array([0, self.config.get("mask", 0.0), 0])}

    def reset(self, *, seed=None, options=None):
        if self.strikes("raise in reset"):
            raise MotorError("The motor is unplugged")
        self.time = 0
        return self.observation("reset"), {}

    def step(self, action):
        assert np.isfinite(action).all(), "NaN reached the motor"
        self.steps, self.time = self.steps + 1, self.time + 1
        if self.strikes("raise in step"):
            raise MotorError("The motor is unplugged")
        if self.strikes("crash"):
            os._exit(1)
        if self.strikes("sleep"):
            time.sleep(self.config["value"])
        reward = self.config["value"] if self.strikes("reward") else 1.0
        return self.observation("observation"), reward, self.time == 5, False, {}


class FaultyPair(MultiAgentEnv):
    """Only the agent "right" has the fault."""

    def __init__(self, config):
        super().__init__()
        sound = {key: value for key, value in config.items() if key != "fault"}
        self.parts = {"left": Faulty(sound), "right": Faulty(config)}
        self.agents = self.possible_agents = list(self.parts)
        self.observation_spaces = {a: part.observation_space for a, part in self.parts.items()}
        self.action_spaces = {a: part.action_space for a, part in self.parts.items()}
        self.observation_space = Dict(self.observation_spaces)
        self.action_space = Dict(self.action_spaces)

    def reset(self, *, seed=None, options=None):
        return {agent: part.reset()[0] for agent, part in self.parts.items()}, {}

    def step(self, actions):
        steps = [self.parts[agent].step(action) for agent, action in actions.items()]
        seen, rewards, ends, cuts, _ = (
            dict(zip(actions, column, strict=True)) for column in zip(*steps, strict=True)
        )
        return seen, rewards, ends | {"__all__": ends["left"]}, cuts | {"__all__": False}, {}


def config_for(mode, name="PPO", runners=0, team=False, **env_config):
    module = importlib.import_module(f"ray.rllib.algorithms.{name.lower()}")
    config = getattr(module, f"{name}Config")().debugging(seed=0, log_sys_usage=False)
    config.environment(FaultyPair if team else Faulty, env_config=env_config)
    config.environment(disable_env_checking=True)  # It would meet the fault first.
    config.env_runners(num_env_runners=runners).training(train_batch_size=20)
    config.fault_tolerance(delay_between_env_runner_restarts_s=0)
    if mode == "new":
        config.rl_module(model_config={"fcnet_hiddens": [4]})
    else:
        config.api_stack(
            enable_rl_module_and_learner=False, enable_env_runner_and_connector_v2=False
        )
        config.framework(mode, eager_tracing=False).training(model={"fcnet_hiddens": [4]})
        config.resources(num_gpus=0)  # IMPALA asks for one by default.
    if team:
        one = Faulty({**env_config, "fault": None})
        policies = {"both": (None, one.observation_space, one.action_space, {})}
        config.multi_agent(policies=policies, policy_mapping_fn=lambda *_, **__: "both")
    if name == "PPO":
        config.training(minibatch_size=20, num_epochs=1)
    elif name in ("APPO", "IMPALA"):
        config.env_runners(rollout_fragment_length=10).reporting(min_time_s_per_iteration=0)
    elif name in ("DQN", "SAC"):
        config.training(num_steps_sampled_before_learning_starts=10)
        if mode != "new":
            config.training(replay_buffer_config={"type": "MultiAgentPrioritizedReplayBuffer"})
        config.reporting(min_time_s_per_iteration=0, min_sample_timesteps_per_iteration=20)
    return config


def sampled(result):
    counts = result.get("env_runners", {})
    return counts.get("num_env_steps_sampled_lifetime", result.get("num_env_steps_sampled", 0))
