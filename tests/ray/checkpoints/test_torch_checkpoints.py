"""What test_promise.py leaves open about checkpoints: going back, and other versions."""

import copy
import json
import os
import sys
from unittest import mock

import numpy as np
import pytest
import released_torch
import torch
import tree
from ray.rllib.core.rl_module.rl_module import RLModule
from scenarios import new_stack_driver
from scenarios.case_table import Case
from scenarios.processes import run_python
from training import built

pytestmark = pytest.mark.environments("torch")

MODULE = "learner_group/learner/rl_module/default_policy"


@pytest.mark.parametrize("folder", [released_torch.FOLDER, released_torch.SECOND_FOLDER])
@pytest.mark.parametrize("name", released_torch.KEPT)
def test_released_checkpoints_open_whole_and_resume(name, folder):
    released_torch.assert_opens_whole_and_resumes(folder, name)


def test_sac_keeps_its_temperature(tmp_path):
    def log_alpha(algorithm):
        return new_stack_driver.learner_of(algorithm).curr_log_alpha["default_policy"].item()

    config = released_torch.configs()["sac"]
    with built(config) as original, built(config) as restored:
        original.train()
        assert log_alpha(original) != log_alpha(restored)
        restored.restore_from_path(original.save_to_path(tmp_path))
        assert log_alpha(restored) == log_alpha(original), "The temperature was lost"


def test_going_back_to_a_checkpoint_reaches_the_env_runners(tmp_path):
    def acting_weights():
        return algorithm.env_runner_group.foreach_env_runner(
            lambda runner: next(runner.module.pi.parameters()).tolist()
        )

    with built(new_stack_driver.config(Case("PPO", "torch", remote=True))) as algorithm:
        algorithm.train()
        algorithm.save_to_path(tmp_path)
        state, weights = copy.deepcopy((algorithm.get_state(), algorithm.get_weights()))
        saved = acting_weights()
        for go_back in (
            lambda: algorithm.restore_from_path(tmp_path),
            lambda: algorithm.restore_from_path(tmp_path / MODULE, component=MODULE),
            lambda: algorithm.set_state(state),
            lambda: algorithm.set_weights(weights),
        ):
            algorithm.train()
            assert acting_weights() != saved
            go_back()
            np.testing.assert_array_equal(acting_weights(), saved)
            np.testing.assert_equal(algorithm.get_weights(), weights)


def test_an_offline_algorithm_takes_weights():
    with built(new_stack_driver.config(Case("BC", "torch"))) as algorithm:
        zeros = tree.map_structure(np.zeros_like, algorithm.get_weights())
        algorithm.set_weights(zeros)
        np.testing.assert_equal(algorithm.get_module().get_state(), zeros["default_policy"])


def test_a_checkpoint_opens_without_the_modules_of_numpy_2():
    """Hides one module that NumPy 1.26 lacks. The next test uses the real thing."""
    with mock.patch.dict(sys.modules, {"numpy._core.numeric": None}):
        module = RLModule.from_checkpoint(released_torch.FOLDER / "sac" / MODULE)
    output = module.forward_inference({"obs": torch.tensor([[0.6, 0.8, -2]])})
    expected = json.loads((released_torch.FOLDER / "sac.json").read_text())["output"]
    np.testing.assert_allclose(output["action_dist_inputs"].detach()[0], expected, rtol=1e-5)


def test_checkpoints_of_numpy_2_open_with_numpy_1(tmp_path):
    config = released_torch.configs()["sac"]
    with built(config) as algorithm:
        algorithm.train()
        # A space that was sampled holds a random generator.
        space = new_stack_driver.learner_of(algorithm).module["default_policy"].action_space
        space.sample()
        algorithm.save_to_path(tmp_path)
    released_torch.write(tmp_path, "ppo_old_stack")
    run_python(
        f"""
        import numpy as np, released_torch
        from ray.rllib.core.rl_module.rl_module import RLModule

        assert np.__version__.startswith("1.26")
        module = RLModule.from_checkpoint({str(tmp_path / MODULE)!r})
        assert module.action_space.sample().tolist() == {space.sample().tolist()}
        for name in released_torch.KEPT:
            released_torch.assert_opens_whole_and_resumes(released_torch.FOLDER, name)
        released_torch.assert_opens_whole_and_resumes({str(tmp_path)!r}, "ppo_old_stack")
        """,
        PYTHONPATH=os.pathsep.join([os.environ["NUMPY_1"], os.environ["PYTHONPATH"]]),
    )
