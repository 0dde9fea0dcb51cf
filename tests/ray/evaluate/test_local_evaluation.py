"""algorithm.evaluate() without remote evaluation runners."""

import numpy as np
import pytest
from acting import returns, shake
from ray.rllib._distro import flavour
from ray.rllib.connectors.env_to_module import MeanStdFilter
from scenarios.normalized_worlds import tiny
from scenarios.scored_worlds import Slider
from training import built

pytestmark = pytest.mark.environments("torch", "tf")

TORCH = flavour.selected() == "torch"


class AlwaysAlike(Slider):
    def reset(self, *, seed=None, options=None):
        return super().reset(seed=0)


def filtered(old_stack, **env_runners):
    config = tiny(AlwaysAlike, old_stack, **env_runners)
    if config.enable_rl_module_and_learner:
        config.env_runners(env_to_module_connector=lambda *_: MeanStdFilter())
    else:
        config.env_runners(observation_filter="MeanStdFilter")
    config.training(train_batch_size=200)
    return config.evaluation(evaluation_duration=1, evaluation_config={"explore": False})


def assert_scores_as_its_checkpoint(algorithm, folder):
    algorithm.train()
    shake(algorithm)
    algorithm.save(str(folder))
    found = algorithm.evaluate()["env_runners"]["episode_return_mean"]
    # RLlib's filter also takes in the few observations of the evaluation.
    assert found == pytest.approx(returns(folder)[0], 0.05)


@pytest.mark.parametrize(
    "old_stack", [False] * TORCH + [pytest.param(True, marks=pytest.mark.slow)]
)
def test_evaluate_needs_no_setting(old_stack, patient_ray, tmp_path):
    # On the old API stack, the driver has an env unless it is told not to.
    config = filtered(old_stack, num_env_runners=1, create_local_env_runner=not old_stack)
    with built(config) as algorithm:
        assert_scores_as_its_checkpoint(algorithm, tmp_path)
        stream = np.random.get_state()[1].copy()
        algorithm.evaluate()
        np.testing.assert_array_equal(np.random.get_state()[1], stream)
        assert algorithm.eval_env_runner_group is None
        assert algorithm.train()["training_iteration"] == 2


@pytest.mark.parametrize("old_stack", [False, True] if TORCH else [True])
def test_an_evaluation_runner_in_the_driver_has_the_filter_of_training(old_stack, tmp_path):
    with built(filtered(old_stack).evaluation(evaluation_interval=100)) as algorithm:
        assert_scores_as_its_checkpoint(algorithm, tmp_path)
