"""Spaces and ways to act on the old API stack, beyond the table of test_promise.py."""

from collections import OrderedDict
from unittest import mock

import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiDiscrete
from ray.rllib.algorithms.dqn import DQNConfig
from ray.rllib.models.modelv2 import restore_original_dimensions
from ray.rllib.models.preprocessors import get_preprocessor
from ray.rllib.utils.spaces.space_utils import normalize_action, unsquash_action
from scenarios import old_stack_driver, robots
from scenarios.case_table import Case
from training import built, raises

pytestmark = pytest.mark.environments("tf")


def test_dict_parts_keep_their_keys():
    space = Dict(q=Box(0, 9, (2,)), goal=Box(0, 9, (3,)))
    parts = {"q": np.float32([1, 2]), "goal": np.float32([3, 4, 5])}
    preprocessor = get_preprocessor(space)(space)
    for observation in (parts, OrderedDict(parts), OrderedDict(reversed(parts.items()))):
        flat = preprocessor.transform(observation)
        assert flat.tolist() == [3, 4, 5, 1, 2]
        unpacked = restore_original_dimensions(flat[None], preprocessor.observation_space, "numpy")
        np.testing.assert_equal({key: part[0] for key, part in unpacked.items()}, parts)


def test_only_an_ataris_memory_is_rescaled():
    lidar = np.linspace(0, 9, 128, dtype=np.float32)
    assert old_stack_driver.flatten(Box(0, 9, (128,)), lidar).tolist() == lidar.tolist()
    memory = np.full(128, 192, np.uint8)
    assert set(old_stack_driver.flatten(Box(0, 255, (128,), np.uint8), memory)) == {0.5}


def test_scaling_actions_respects_any_bounds():
    for space, chosen, expected in (
        (Box(np.float32([0, -1]), np.float32([np.inf, 1])), np.float32([-3, 0.5]), [0, 0.5]),
        (Box(-np.inf, np.inf, (1,)), np.float32([7]), [7]),
        (Discrete(3, start=-1), 2, 1),
        (MultiDiscrete([2, 2], start=[1, 5]), np.array([0, 1]), [1, 6]),
    ):
        action = unsquash_action(chosen, space)
        assert np.array_equal(action, expected), "The action left its space"
        assert np.array_equal(unsquash_action(normalize_action(action, space), space), expected)


def test_float64_actions():
    with built(old_stack_driver.config(Case("PPO", "tf2", action="float64"))) as algorithm:
        algorithm.train()
        action = algorithm.compute_single_action(np.float32([2, 3, 4]))
    assert action.dtype == np.float64
    assert -0.1 <= action[0] <= 0.3


@pytest.mark.parametrize(
    ("algorithm", "mode", "observation", "action"),
    [
        ("PPO", "tf2", Box(0, 1, (2,)), Box(2, 5, ())),
        ("PPO", "tf", Discrete(3, start=-1), MultiDiscrete([2, 3], dtype=np.int32)),
        ("SAC", "tf", Dict(obs=Box(0, 1, (2,)), mask=Box(0, 1, (3,))), Box(2, 5, (1,))),
    ],
    ids=["scalar action", "int32 actions", "a key named obs"],
)
def test_rarer_spaces(algorithm, mode, observation, action, request):
    name = request.node.name
    with (
        mock.patch.dict(robots.OBSERVATIONS, {name: observation}),
        mock.patch.dict(robots.ACTIONS, {name: action}),
        built(old_stack_driver.config(Case(algorithm, mode, name, name))) as trained,
    ):
        trained.train()
        assert trained.get_policy().num_grad_updates > 0
        assert trained.compute_single_action(observation.sample(), explore=False) in action


def test_every_way_to_act_agrees_and_leaves_the_filter_learning():
    case = Case("PPO", "tf2", "dict", "float32", lstm=True, filter=True)
    seen, state = robots.observations("dict")[0], [np.ones(4, np.float32)] * 2
    with built(old_stack_driver.config(case).framework(eager_tracing=False)) as algorithm:
        algorithm.train()
        policy = algorithm.get_policy()
        statistics = old_stack_driver.filters(policy)[0].filter.running_stats
        before = statistics.n
        action, following, _ = algorithm.compute_single_action(seen, state, explore=False)
        assert statistics.n == before
        algorithm.env_runner.sample()
        assert statistics.n > before, "The filter stopped learning"

        action, following, _ = algorithm.compute_single_action(seen, state, explore=False)
        actions, states, _ = algorithm.compute_actions({"a": seen}, {"a": state}, explore=False)
        np.testing.assert_allclose(actions["a"], action, rtol=1e-5)
        np.testing.assert_allclose(states["a"], following, rtol=1e-5)

        flat = robots.flat(case.observation_space, seen)
        filtered = np.float32((flat - statistics.mean) / (statistics.std + 1e-6))
        _, states, _ = policy.compute_actions(filtered[None], [part[None] for part in state])
        np.testing.assert_allclose(np.array(states)[:, 0], following, rtol=1e-4)


def test_an_unfit_action_space_is_refused_with_a_way_out():
    with raises("Wrap the environment so that it takes a Discrete, or use PPO"):
        DQNConfig().environment(action_space=Box(0, 1, (2,))).validate()
    with (
        raises("Wrap the environment so that it takes a Discrete, or use PPO"),
        built(DQNConfig().environment("Pendulum-v1")),
    ):
        pass
