"""The ways to save and restore that the table of test_promise.py does not take."""

import contextlib

import numpy as np
import pytest
from ray.rllib.algorithms.algorithm import Algorithm
from ray.rllib.examples._old_api_stack.policy.random_policy import RandomPolicy
from ray.rllib.policy.policy import Policy
from ray.rllib.utils.checkpoints import (
    convert_to_msgpack_checkpoint,
    convert_to_msgpack_policy_checkpoint,
)
from scenarios import old_stack_driver, robots
from scenarios.case_table import Case
from training import built, raises

pytestmark = pytest.mark.environments("tf")

OBSERVATIONS = np.float32(robots.observations("float32"))


def scores(policy):
    return policy.compute_actions(OBSERVATIONS, explore=False)[2]["action_dist_inputs"]


def test_a_resumed_run_keeps_its_moments_and_schedule(tmp_path):
    config = old_stack_driver.config(Case("PPO", "tf2")).framework(eager_tracing=False)
    config.training(lr_schedule=[[0, 0.01], [64, 0.0]])
    with built(config) as original, built(config) as resumed:
        original.save(str(tmp_path / "untrained"))
        original.train()
        original.save(str(tmp_path / "trained"))
        resumed.restore(str(tmp_path / "trained"))
        saved, restored = (run.get_policy()._optimizer for run in (original, resumed))
        assert len(restored.variables) == len(saved.variables) > 1, "It lost its moments"
        np.testing.assert_equal(old_stack_driver.state(resumed), old_stack_driver.state(original))
        assert restored.learning_rate.numpy() == pytest.approx(0.005)

        resumed.restore(str(tmp_path / "untrained"))
        assert not any(np.any(variable) for variable in restored.variables)


def test_a_restored_filter_is_still_the_one_that_is_shared(tmp_path):
    with built(old_stack_driver.config(Case("PPO", "tf", filter=True))) as algorithm:
        algorithm.save(str(tmp_path))
        algorithm.restore(str(tmp_path))
        algorithm.train()
        shared = algorithm.env_runner.get_filters()["default_policy"].running_stats
    assert shared.n >= 32


@pytest.mark.parametrize("algorithm", ["PPO", "DQN"])
def test_graph_mode_policy_from_checkpoint_and_from_state(algorithm, tmp_path):
    with built(old_stack_driver.config(Case(algorithm, "tf"))) as trained:
        trained.train()
        trained.save(str(tmp_path))
        original = trained.get_policy()
        state, variables = original.get_state(), old_stack_driver.training_variables(original)
        from_checkpoint = Policy.from_checkpoint(str(tmp_path))["default_policy"]
        for policy in (from_checkpoint, Policy.from_state(state)):
            np.testing.assert_equal(old_stack_driver.training_variables(policy), variables)
            np.testing.assert_array_equal(scores(policy), scores(original))


@pytest.mark.parametrize("mode", ["tf", pytest.param("tf2", marks=pytest.mark.slow)])
def test_policies_are_swapped_out_and_back_whole(mode):
    config = old_stack_driver.config(Case("PPO", mode, team=True)).framework(eager_tracing=False)
    with built(config.multi_agent(policy_map_capacity=2)) as algorithm:
        algorithm.train()
        swapped = algorithm.env_runner.policy_map
        before = swapped["left"]
        expected_scores = scores(before)
        expected = old_stack_driver.training_variables(before), expected_scores
        swapped["third"] = Policy.from_state(swapped["right"].get_state())
        after = swapped["left"]
        assert after is not before
        np.testing.assert_equal(
            (old_stack_driver.training_variables(after), scores(after)), expected
        )


def test_a_filter_is_shared_with_a_policy_that_was_swapped_out():
    config = old_stack_driver.config(Case("PPO", "tf", filter=True, team=True))
    with built(config.multi_agent(policy_map_capacity=2)) as algorithm:
        runner = algorithm.env_runner
        runner.policy_map["third"] = Policy.from_state(runner.policy_map["right"].get_state())
        assert "left" not in runner.policy_map.cache
        others = runner.get_filters()
        others["left"] = others["left"].copy()
        for observation in OBSERVATIONS:
            others["left"](observation)
        runner.sync_filters(others)

        (swapped_in,) = old_stack_driver.filters(runner.policy_map["left"])
        mean = swapped_in.filter.running_stats.mean
        np.testing.assert_allclose(mean, OBSERVATIONS.mean(axis=0), rtol=1e-5)
        swapped_in.filter(OBSERVATIONS[0])
        assert runner.get_filters()["left"].running_stats.n == len(OBSERVATIONS) + 1


def test_a_policy_without_a_network_still_saves_and_restores():
    config = old_stack_driver.config(Case("PPO", "tf")).to_dict()
    opponent = RandomPolicy(robots.OBSERVATIONS["float32"], robots.ACTIONS["discrete"], config)
    assert Policy.from_state(opponent.get_state()).action_space == opponent.action_space


def assert_survives_msgpack(case, folder, **functions):
    config = old_stack_driver.config(case).framework(eager_tracing=False)
    pickled, packed = str(folder / "pickled"), str(folder / "packed")
    with built(config) as original:
        original.train()
        original.save(pickled)
        expected = old_stack_driver.state(original)
    convert_to_msgpack_checkpoint(pickled, packed)
    assert not list(folder.glob("packed/**/*.pkl"))

    with built(config) as restored, contextlib.ExitStack() as cleanup:
        restored.restore(packed)
        opened = Algorithm.from_checkpoint(packed, **functions)
        cleanup.callback(opened.stop)
        for algorithm in (restored, opened):
            np.testing.assert_equal(old_stack_driver.state(algorithm), expected)
            assert algorithm.train()["training_iteration"] == 2
    return expected


def test_msgpack_checkpoint_restores_whole(tmp_path):
    expected = assert_survives_msgpack(Case("PPO", "tf2", "dict", filter=True), tmp_path)
    policy = str(tmp_path / "pickled/policies/default_policy")
    convert_to_msgpack_policy_checkpoint(policy, str(tmp_path / "policy"))
    for folder in ("policy", "packed/policies/default_policy"):
        weights = Policy.from_checkpoint(str(tmp_path / folder)).get_weights()
        np.testing.assert_equal(weights, expected["weights"]["default_policy"])
    weights = Policy.from_checkpoint(str(tmp_path / "packed"))["default_policy"].get_weights()
    np.testing.assert_equal(weights, expected["weights"]["default_policy"])


@pytest.mark.slow
@pytest.mark.parametrize(
    "case", [Case("SAC", "tf2", action="float32"), Case("DQN", "tf", team=True)], ids=str
)
def test_msgpack_checkpoints_of_other_algorithms(case, tmp_path):
    mapping = {"policy_mapping_fn": lambda agent, *_, **__: case.policy_of(agent)}
    assert_survives_msgpack(case, tmp_path, **mapping)


def test_a_checkpoint_opens_although_its_settings_are_now_refused(tmp_path):
    config = old_stack_driver.config(Case("BC", "tf2", filter=True)).framework(eager_tracing=False)
    config.update_from_dict({"input_units": "stock"})
    with built(config.copy().update_from_dict({"apply_all_settings": False})) as original:
        original.train()
        original.save(str(tmp_path))
        expected = scores(original.get_policy())
    with contextlib.ExitStack() as cleanup:
        restored = Algorithm.from_checkpoint(str(tmp_path))
        cleanup.callback(restored.stop)
        np.testing.assert_array_equal(scores(restored.get_policy()), expected)
    with raises("past the observation filter"):
        config.validate()
