"""An exported file steers an environment as RLlib does, for whole episodes."""

import importlib
import itertools

import pytest
from exporting import exported_like_rllib
from ray.rllib._distro import flavour
from scenarios import case_table, old_stack_driver
from scenarios.case_table import Case

pytestmark = pytest.mark.environments("torch_export", "tf_export")

TORCH = flavour.selected() == "torch"
stack = importlib.import_module(
    "scenarios.new_stack_driver" if TORCH else "scenarios.old_stack_driver"
)
MODE = stack.MODES[0]
slow = pytest.mark.slow


def meetings(case):
    """What meets in an export. Remote env runners matter only to a filter."""
    options = [name for name in ("lstm", "filter", "team") if getattr(case, name)]
    network = {"DQN": "DQN", "SAC": "SAC", "CQL": "SAC"}.get(case.algorithm)
    return {
        (case.mode, case.algorithm),
        (network, case.action),
        ("observation", case.observation),
        *((option, case.observation) for option in options if TORCH),
        *itertools.combinations(options + ["remote"] * (case.remote and case.filter), 2),
    }


def exportable():
    every = case_table.every_case(stack)
    return [case for case in every if not stack.refusal(case) and case.algorithm != "DreamerV3"]


# TensorFlow takes several times as long for a case.
SUBSET = (
    case_table.covering([case for case in exportable() if not case.remote], case_table.values)
    if TORCH
    else [
        Case("PPO", "tf2", "dict", "dict", lstm=True, filter=True),
        Case("SAC", "tf", "camera", "float32"),
        Case("DQN", "tf2", "tuple", "discrete"),
    ]
)
REST = case_table.covering(exportable(), meetings, already=SUBSET)


@pytest.mark.parametrize(
    "case",
    [
        pytest.param(SUBSET[0], marks=pytest.mark.essential),
        *SUBSET[1:],
        *(pytest.param(case, marks=slow) for case in REST),
    ],
    ids=str,
)
def test_the_flavours_own_api_stack(case, tmp_path):
    exported_like_rllib(stack, case, tmp_path)


@pytest.mark.skipif(not TORCH, reason="TensorFlow has only that stack, which the test above covers")
@pytest.mark.parametrize(
    "case",
    [
        Case("PPO", "torch", "dict", "tuple", lstm=True, filter=True),
        Case("APPO", "torch", "camera", "multidiscrete"),
        Case("IMPALA", "torch", "image", "float64"),
        Case("DQN", "torch", "tuple", "discrete", team=True),
        Case("SAC", "torch", "float64", "float32", filter=True),
        Case("BC", "torch", "discrete", "unbounded"),
        Case("MARWIL", "torch", "multibinary", "discrete"),
        Case("CQL", "torch", "float32", "float32"),
    ],
    ids=str,
)
def test_pytorch_on_the_old_api_stack(case, tmp_path):
    exported_like_rllib(old_stack_driver, case, tmp_path)


@pytest.mark.parametrize(
    ("action", "clip_rewards"),
    [
        ("float32", 0.5),
        pytest.param("multidiscrete", True, marks=slow),
        pytest.param("unbounded", None, marks=slow),
    ],
)
def test_an_old_stack_lstm_gets_the_previous_action_and_reward(action, clip_rewards, tmp_path):
    case = Case("PPO", MODE, "float32", action, lstm=True)
    config = old_stack_driver.config(case).environment(clip_rewards=clip_rewards)
    config.training(model={"lstm_use_prev_action": True, "lstm_use_prev_reward": True})
    report = exported_like_rllib(old_stack_driver, case, tmp_path, config)
    assert [tensor.name for tensor in report.inputs] == ["obs", "prev_reward", "state"]


@slow
def test_an_old_stack_attention_network(tmp_path):
    case = Case("PPO", MODE, "float32", "float32")
    previous = {"attention_use_n_prev_actions": 2, "attention_use_n_prev_rewards": 2}
    config = old_stack_driver.config(case).training(
        model={**old_stack_driver.ATTENTION, **previous}
    )
    exported_like_rllib(old_stack_driver, case, tmp_path, config, plain=False)


@pytest.mark.parametrize(
    "driver", sorted({stack, old_stack_driver}, key=str), ids=lambda m: m.__name__
)
def test_a_deviation_that_is_free_of_the_observation(driver, tmp_path):
    case = Case("PPO", MODE, "float32", "float32")
    config = driver.config(case)
    if driver is old_stack_driver:
        config.training(model={"free_log_std": True})
    else:
        config.rl_module(model_config={**config.model_config, "free_log_std": True})
    exported_like_rllib(driver, case, tmp_path, config)


@pytest.mark.parametrize("clip", [True, pytest.param(False, marks=slow)])
def test_actions_that_are_not_normalized(clip, tmp_path):
    case = Case("PPO", MODE, "float32", "float32" if clip else "unbounded")
    config = stack.config(case).environment(normalize_actions=False, clip_actions=clip)
    exported_like_rllib(stack, case, tmp_path, config)
