"""PPO trains from the default config, on the one framework that is installed."""

import copy
import sys
from importlib.util import find_spec

import numpy as np
import tree
from ray.rllib.algorithms.ppo import PPOConfig
from training import built, start_ray


def test_ppo_trains():
    (framework,) = filter(find_spec, ("torch", "tensorflow"))
    config = PPOConfig().environment("CartPole-v1")
    # Small and patient, because this also runs under an emulator.
    config.env_runners(num_env_runners=1)
    config.training(train_batch_size=128, num_epochs=1)
    start_ray(cpus=1)
    with built(config) as algorithm:
        before = copy.deepcopy(tree.flatten(algorithm.get_weights()))
        assert algorithm.train()["env_runners"]["episode_return_mean"] > 0
        assert not all(map(np.array_equal, before, tree.flatten(algorithm.get_weights())))
        loaded = algorithm.env_runner_group.foreach_env_runner(lambda _: framework in sys.modules)
        assert loaded == [True, True]
