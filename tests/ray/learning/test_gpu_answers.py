"""Training on this machine's GPU, whichever it is, or on the stand-in for Apple's."""

import copy

import numpy as np
import pytest
from gpus import working_gpu
from ray.rllib._distro import flavour
from ray.rllib.utils.numpy import convert_to_numpy
from scenarios import known_answers
from scenarios.known_answers import Cell
from training import built

pytestmark = pytest.mark.environments("torch", "tf", "mps")

TORCH = flavour.selected() == "torch"
MODE = "new" if TORCH else "tf2"
OTHERS = [("PPO", "memory"), ("DQN", "time-limit"), ("SAC", "time-limit"), ("BC", "choice")]
if TORCH:
    OTHERS += [(name, "time-limit") for name in ("APPO", "IMPALA", "TQC", "MARWIL", "CQL", "IQL")]


@pytest.fixture(autouse=True)
def gpu(record_property):
    record_property("gpu", working_gpu())


def is_on_a_gpu(algorithm):
    if algorithm.config.enable_rl_module_and_learner:
        return algorithm.learner_group._learner.device.type != "cpu"
    policy = algorithm.get_policy()
    if TORCH:
        return next(policy.model.parameters()).device.type != "cpu"
    return "GPU" in policy.model.variables()[0].device


def loss_of_an_update(algorithm, sample):
    if algorithm.config.enable_rl_module_and_learner:
        results = algorithm.learner_group._learner.update(episodes=sample)
        return convert_to_numpy(results["default_policy"]["total_loss"].peek())
    results = algorithm.env_runner.learn_on_batch(sample)
    return results["default_policy"]["learner_stats"]["total_loss"]


@pytest.mark.essential
@pytest.mark.parametrize("mode", ["new", "torch"] if TORCH else ["tf2"])
def test_updates_give_the_losses_that_the_cpu_gives(mode):
    """Each loss but the first depends on the gradients before it."""
    configs = (known_answers.config_for(Cell(mode, "PPO", "time-limit", o)) for o in ((), ("gpu",)))
    with built(next(configs)) as on_cpu, built(next(configs)) as on_gpu:
        assert is_on_a_gpu(on_gpu) and not is_on_a_gpu(on_cpu)
        on_gpu.set_weights(copy.deepcopy(on_cpu.get_weights()))
        sample = on_cpu.env_runner.sample()
        expected, found = (
            [float(loss_of_an_update(algorithm, copy.deepcopy(sample))) for _ in range(5)]
            for algorithm in (on_cpu, on_gpu)
        )
    assert abs(expected[0] - expected[-1]) > 0.02, expected
    np.testing.assert_allclose(found, expected, rtol=0, atol=5e-3)


@pytest.mark.parametrize(
    ("algorithm", "task"),
    [
        pytest.param("PPO", "time-limit", marks=pytest.mark.essential),
        *(pytest.param(*it, marks=pytest.mark.slow) for it in OTHERS),
    ],
)
def test_it_learns_the_answer_on_the_gpu(algorithm, task):
    known_answers.check(Cell(MODE, algorithm, task, ("gpu",)))
