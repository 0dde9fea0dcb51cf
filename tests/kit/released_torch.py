"""The checkpoints in tests/data/, which the packages of commits 0403953 and 0c2abc1 wrote.

Each comes from `write(folder, name)`, called in the Python of those packages. The old API
stack's is not kept there, because it holds paths and bytecode of the Python that wrote it.
"""

import json
from pathlib import Path

import numpy as np
import torch
from ray.rllib.algorithms.algorithm import Algorithm
from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.algorithms.sac import SACConfig
from ray.rllib.connectors.env_to_module import MeanStdFilter
from ray.rllib.utils.numpy import convert_to_numpy
from scenarios.default_configs import OLD_STACK
from training import built, start_ray
from tree import flatten

FOLDER = Path(__file__).parents[1] / "data" / "checkpoints" / "torch"
SECOND_FOLDER = FOLDER.with_name("torch-0c2abc1")
KEPT = ("ppo", "sac")
MODEL = {"fcnet_hiddens": [2], "head_fcnet_hiddens": [2], "fusionnet_hiddens": [2]}


def filtering(*_):
    return MeanStdFilter()


def configs():
    def ppo():
        config = PPOConfig().environment("Pendulum-v1").env_runners(num_env_runners=0)
        return config.training(train_batch_size=16, minibatch_size=16, num_epochs=1)

    sac = SACConfig().environment("Pendulum-v1").rl_module(model_config=MODEL)
    sac.training(num_steps_sampled_before_learning_starts=0, train_batch_size_per_learner=4)
    return {
        "ppo": ppo().rl_module(model_config=MODEL).env_runners(env_to_module_connector=filtering),
        "sac": sac.reporting(min_time_s_per_iteration=0, min_sample_timesteps_per_iteration=4),
        "ppo_old_stack": ppo().api_stack(**OLD_STACK).training(model={"fcnet_hiddens": [2]}),
    }


def contents(algorithm):
    """Everything that training changes, and the policy's output, as lists of numbers."""
    observation = np.float32([[0.6, 0.8, -2]])
    if algorithm.config.enable_rl_module_and_learner:
        optimizers = algorithm.learner_group._learner._named_optimizers.values()
        output = algorithm.get_module().forward_inference({"obs": torch.from_numpy(observation)})
        pieces = algorithm.env_runner._env_to_module.connectors
        filters = [p._filters[None].running_stats for p in pieces if isinstance(p, MeanStdFilter)]
        steps = algorithm.metrics.peek(("env_runners", "num_env_steps_sampled_lifetime"))
    else:
        optimizers, filters = algorithm.get_policy()._optimizers, []
        output = algorithm.get_policy().compute_actions(observation, explore=False)[0]
        steps = algorithm._counters["num_env_steps_sampled"]
    parts = {
        "weights": algorithm.get_weights(),
        "optimizer": [optimizer.state_dict()["state"] for optimizer in optimizers],
        "filter": [(stats.n, stats.mean, stats.std) for stats in filters],
        "counters": [algorithm.iteration, steps],
        "output": output,
    }
    return {
        name: [float(x) for leaf in flatten(convert_to_numpy(part)) for x in np.ravel(leaf)]
        for name, part in parts.items()
    }


def write(folder, name):
    with built(configs()[name]) as algorithm:
        algorithm.train()
        algorithm.save(f"{folder}/{name}")
        Path(folder, f"{name}.json").write_text(json.dumps(contents(algorithm)) + "\n")


def assert_opens_whole_and_resumes(folder, name):
    start_ray()
    algorithm = Algorithm.from_checkpoint(f"{folder}/{name}")
    expected = json.loads(Path(folder, f"{name}.json").read_text())
    for part, numbers in contents(algorithm).items():
        np.testing.assert_allclose(numbers, expected[part], rtol=1e-5, atol=1e-7, err_msg=part)
    assert algorithm.train()["training_iteration"] == 2
    assert contents(algorithm)["weights"] != expected["weights"]
    algorithm.stop()
