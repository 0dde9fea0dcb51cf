"""Checkpoints that earlier releases wrote give the same actions, and restore whole."""

import contextlib
import pickle
import sys
import tarfile

import numpy as np
import pytest
import released_runs
import released_third
from ray.rllib.algorithms.algorithm import Algorithm
from ray.rllib.policy.policy import Policy
from ray.rllib.utils.policy import local_policy_inference
from training import built, start_ray

pytestmark = pytest.mark.environments("tf")


@pytest.fixture
def folder(name, tmp_path):
    kind, mode, *_ = released_runs.RUNS[name]
    if mode == "tf2" and kind.__name__ != "PPOConfig" and sys.version_info[:2] != (3, 11):
        pytest.skip("That release pickled these policies' code, which only Python 3.11 reads")
    with tarfile.open(released_runs.ARCHIVE) as archive:
        archive.extractall(tmp_path, filter="data")
    return tmp_path / name


def assert_acts_and_learns_as_before(algorithm, name, folder):
    expected = np.load(folder / "expected.npz")
    np.testing.assert_allclose(released_runs.answers(algorithm), expected["answers"], atol=1e-5)
    assert algorithm.iteration == 1
    saved = pickle.loads((folder / "policies/default_policy/policy_state.pkl").read_bytes())
    policy = algorithm.get_policy()
    state = policy.get_state()
    assert state["num_grad_updates"] == saved["num_grad_updates"] > 0
    if name.startswith("ppo"):
        updated = released_runs.weights_after_update(algorithm, np.load(folder / "batch.npz"))
        # A hundredth of a step. Adam magnifies the rounding in which processors differ.
        np.testing.assert_allclose(updated, expected["updated"], atol=1e-4)
        return
    # The others' next update needs their target network, which that release did not save.
    np.testing.assert_equal(state["_optimizer_variables"], saved["_optimizer_variables"])
    np.testing.assert_equal(
        state["_training_variables"]["target_model"],
        list(state["weights"].values()) if policy.framework == "tf" else state["weights"],
    )


@pytest.mark.parametrize("name", released_runs.RUNS)
def test_from_checkpoint(name, folder):
    start_ray()
    with contextlib.ExitStack() as cleanup:
        algorithm = Algorithm.from_checkpoint(str(folder))
        cleanup.callback(algorithm.stop)
        assert_acts_and_learns_as_before(algorithm, name, folder)


@pytest.mark.parametrize("name", ["ppo-graph-grids"])
def test_the_layout_survives_another_save(name, folder, tmp_path):
    expected = np.load(folder / "expected.npz")["answers"]
    for source, target in (
        (folder, tmp_path / "second"),
        (tmp_path / "second", tmp_path / "third"),
    ):
        with built(released_runs.config(name)) as algorithm:
            algorithm.restore(str(source))
            np.testing.assert_allclose(released_runs.answers(algorithm), expected, atol=1e-5)
            algorithm.save(str(target))


@pytest.mark.parametrize("name", ["ppo-graph-grids", "sac-unsorted"])
def test_policy_alone(name, folder):
    policy = Policy.from_checkpoint(str(folder))["default_policy"]
    observation, _ = released_runs.Sensor(policy.config["env_config"]).reset()
    ((action, _, extra),) = local_policy_inference(
        policy, "env", "agent", observation, explore=False
    )
    expected = np.load(folder / "expected.npz")["answers"][0]
    np.testing.assert_allclose([*action, *extra["action_dist_inputs"]], expected, atol=1e-5)


@pytest.mark.essential
@pytest.mark.skipif(sys.version_info[:2] != (3, 11), reason="It holds code of Python 3.11.")
def test_a_policy_whose_pickled_code_imports_our_modules(tmp_path):
    expected = released_third.unpack("tf", tmp_path)["with-updates"]
    policy = Policy.from_checkpoint(str(tmp_path / "with-updates"))
    np.testing.assert_allclose(released_third.q_values(policy), expected, rtol=1e-5)

    policy.export_model(str(tmp_path / "model"))
    assert (tmp_path / "model/saved_model.pb").exists()
    policy.export_checkpoint(str(tmp_path / "again"))
    again = Policy.from_checkpoint(str(tmp_path / "again"))
    np.testing.assert_allclose(released_third.q_values(again), expected, rtol=1e-5)
