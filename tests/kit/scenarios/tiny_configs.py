"""Configs that build in a moment, in the test's own process."""

import contextlib

import numpy as np
import tree
from ray.rllib.utils.framework import try_import_torch

from scenarios.default_configs import OLD_STACK, config_for

torch, _ = try_import_torch()
# "new" is the new API stack, and any other mode is the old one's framework.
OLD = "torch" if torch else "tf2"


def plain(name, mode):
    """The default config, with no remote worker. It still has the default networks."""
    config = config_for(name, with_data=False).env_runners(num_env_runners=0)
    config.debugging(seed=0, log_sys_usage=False)
    config.reporting(min_time_s_per_iteration=0, min_sample_timesteps_per_iteration=0)
    if name == "PPO":
        config.training(train_batch_size=32, minibatch_size=16, num_epochs=1)
    if mode == "new":
        return config.learners(num_learners=0)
    config.api_stack(**OLD_STACK).framework(mode).resources(num_gpus=0)
    if torch and name in ("DQN", "SAC"):
        buffer = {"type": "MultiAgentPrioritizedReplayBuffer", "prioritized_replay_eps": 1e-6}
        config.training(replay_buffer_config=buffer)
    return config if torch else config.framework(eager_tracing=False)


def running(config):
    return stopping(config.build_algo())


@contextlib.contextmanager
def stopping(algorithm):
    try:
        yield algorithm
    finally:
        algorithm.stop()


def weights_of(algorithm):
    return [np.array(part) for part in tree.flatten(algorithm.get_weights())]


def widths_of(algorithm):
    return {side for part in weights_of(algorithm) for side in part.shape}
