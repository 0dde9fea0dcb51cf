"""--float32, --env, and weights that an export refuses."""

import importlib
import json

import gymnasium as gym
import numpy as np
import onnx
import pytest
import rllib_evaluate
import tree
from acting import assert_same_actions, evaluate, shake, steer
from exporting import assert_plain, command, types_inside
from marks import slow_with_tensorflow
from ray import tune
from ray.rllib._distro import flavour
from ray.rllib.algorithms.ppo import PPOConfig
from rllib_export import ExportError, export
from scenarios import robots
from scenarios.case_table import Case
from scenarios.scored_worlds import Relay, Slider
from training import built

pytestmark = pytest.mark.environments("torch_export", "tf_export")

TORCH = flavour.selected() == "torch"
stack = importlib.import_module(f"scenarios.{'new' if TORCH else 'old'}_stack_driver")


@pytest.mark.parametrize("kind", ["float64", "float32"])
def test_float64_is_only_where_the_environment_has_it(kind, tmp_path, monkeypatch):
    # With a sensor that barely moves around a large value.
    monkeypatch.setitem(robots.OBSERVATIONS, "steady", gym.spaces.Box(900, 900.05, (3,)))
    case = Case("PPO", stack.MODES[0], kind.replace("float32", "steady"), kind, filter=True)
    with built(stack.config(case)) as algorithm:
        algorithm.train()
        shake(algorithm)
        algorithm.save(str(tmp_path / "saved"))
        _, actions = stack.play(algorithm, case)[robots.SOLO]
    for float32 in (False, True) if kind == "float64" else (False,):
        report = export(tmp_path / "saved", tmp_path / "policy.onnx", float32=float32)
        wanted = "float32" if float32 else kind
        assert {tensor.dtype for tensor in (*report.inputs, *report.outputs)} == {wanted}
        assert (onnx.TensorProto.DOUBLE in types_inside(report.file)) == (wanted == "float64")
        assert_plain(report.file)
        actor = rllib_evaluate.load(report.file)
        assert_same_actions(steer(actor, robots.Robot(case.env_config)), actions)


def saved(config, folder, change=shake):
    with built(config.env_runners(num_env_runners=0)) as algorithm:
        change(algorithm)
        algorithm.save(str(folder / "saved"))
    return folder / "saved"


@slow_with_tensorflow
def test_real_episodes_give_the_return_that_the_file_then_earns(tmp_path):
    checkpoint, file = saved(PPOConfig().environment(Slider), tmp_path), tmp_path / "policy.onnx"
    name = "scenarios.scored_worlds:Slider-v0"
    ran = command(checkpoint, file, "--env", name, "--float32", "--json")
    assert ran.returncode == 0, ran.stderr
    returns = json.loads(ran.stdout)["returns"]
    scored = evaluate(file, "--env", name, "--episodes", returns["episodes"], "--json")
    earned = json.loads(scored.stdout)["mean_return"]
    assert returns["file"] == earned == pytest.approx(returns["rllib"], 1e-4) and earned < -1
    with pytest.raises(ExportError, match="trained with the observation space"):
        export(checkpoint, tmp_path / "other.onnx", env="CartPole-v1")
    assert not (tmp_path / "other.onnx").exists()


def test_a_file_plays_its_own_agent_beside_rllibs_others(tmp_path):
    tune.register_env("relay", Relay)
    config = PPOConfig().environment("relay")
    config.multi_agent(policies={"a", "b"}, policy_mapping_fn=lambda agent, *_, **__: agent)
    report = export(saved(config, tmp_path), tmp_path / "b.onnx", policy="b", env="relay")
    assert report.returns.file == pytest.approx(report.returns.rllib, 1e-4)
    assert "in 3 episodes of relay" in str(report)


def test_weights_that_are_not_finite_are_refused(tmp_path):
    def diverge(algorithm):
        holder = algorithm.learner_group if TORCH else algorithm
        holder.set_weights(
            tree.map_structure(lambda w: np.asarray(w) * np.nan, holder.get_weights())
        )

    checkpoint = saved(PPOConfig().environment("CartPole-v1"), tmp_path, diverge)
    with pytest.raises(ExportError, match="not finite"):
        export(checkpoint, tmp_path / "policy.onnx")
