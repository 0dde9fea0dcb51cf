"""One side writes a checkpoint and notes how it acts; another opens it and notes the same."""

import numpy as np
import worlds
from facts import running
from ray.rllib.algorithms.algorithm import Algorithm


def note_acting(facts, algorithm):
    facts["iteration"] = algorithm.iteration
    facts.weights("weights", algorithm)
    runner = algorithm.env_runner
    if algorithm.config.enable_env_runner_and_connector_v2:
        for env in runner.env.unwrapped.envs:
            env.unwrapped.rewind()
        worlds.take()
        runner.sample(num_episodes=3, explore=False)
        facts.numbers("greedy-actions", worlds.take())
    else:
        seen = np.random.default_rng(0).uniform(-1, 1, (20, 3)).astype(np.float32)
        actions = [algorithm.compute_single_action(one, explore=False) for one in seen]
        facts.numbers("greedy-actions", actions)


def write(facts, config, folder):
    with running(config) as algorithm:
        algorithm.train()
        algorithm.save(str(folder))
        note_acting(facts, algorithm)


def read(facts, folder):
    import old_stack  # noqa: F401  Stock Ray needs its way to make a replay buffer.

    algorithm = Algorithm.from_checkpoint(str(folder))
    try:
        note_acting(facts, algorithm)
        assert algorithm.train()["training_iteration"] == 2
    finally:
        algorithm.stop()
