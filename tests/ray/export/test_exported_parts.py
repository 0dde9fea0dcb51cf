"""Connectors and users' own modules of the new API stack: expressed, or refused by name."""

import functools
import json

import numpy as np
import own_parts
import pytest
import released_torch
from exporting import EARLIER, assert_same_actions, drive, exported_like_rllib, shake
from gymnasium.spaces import Box, Dict, Discrete, MultiDiscrete
from ray.rllib.connectors.env_to_module import (
    FlattenObservations,
    MeanStdFilter,
    PrevActionsPrevRewards,
)
from ray.rllib.connectors.env_to_module.frame_stacking import FrameStackingEnvToModule
from ray.rllib.core.rl_module import RLModuleSpec
from rllib_evaluate.exported import session_for
from rllib_export import ExportError, export
from scenarios import new_stack_driver, robots
from scenarios.case_table import Case
from training import built

pytestmark = pytest.mark.environments("torch_export")

CONTINUOUS = Case("PPO", "torch", "float32", "float32")


def with_connectors(case, *makers):
    pieces = {"env_to_module_connector": lambda *_: [make() for make in makers]}
    return new_stack_driver.config(case).env_runners(**pieces, episode_lookback_horizon=4)


def with_module(case, module):
    spec = RLModuleSpec(module, model_config={"max_seq_len": 4})
    return with_connectors(case).rl_module(rl_module_spec=spec)


def saved(config, folder):
    with built(config) as algorithm:
        algorithm.save(str(folder / "checkpoint"))
    return folder / "checkpoint"


@pytest.mark.parametrize("first", [[], [MeanStdFilter]], ids=["bytes", "filtered"])
def test_frame_stacking(first, monkeypatch, tmp_path):
    monkeypatch.setitem(robots.OBSERVATIONS, "grey", Box(0, 3, (16, 16, 1), np.uint8))
    case = CONTINUOUS._replace(observation="grey")
    config = with_connectors(
        case, *first, functools.partial(FrameStackingEnvToModule, num_frames=3)
    )
    with built(config) as algorithm:
        algorithm.env_runner.sample(num_episodes=2)
        shake(algorithm)
        algorithm.save(str(tmp_path / "checkpoint"))
        _, actions = new_stack_driver.play(algorithm, case)[robots.SOLO]
    report = export(tmp_path / "checkpoint", tmp_path / "policy.onnx")
    assert str(report.inputs[-1]) == "state: float32 [batch, 512]"
    assert_same_actions(drive(report.file, robots.Robot(case.env_config)), actions)


@pytest.mark.parametrize(("actions", "rewards", "team"), [(1, 1, False), (3, 2, True)])
def test_previous_actions_and_rewards(actions, rewards, team, tmp_path):
    case = Case("PPO", "torch", "float32", "discrete", lstm=True, team=team)
    config = with_connectors(
        case,
        lambda: PrevActionsPrevRewards(
            n_prev_actions=actions, n_prev_rewards=rewards, multi_agent=team
        ),
        lambda: FlattenObservations(multi_agent=team),
        lambda: MeanStdFilter(multi_agent=team),
    )
    report = exported_like_rllib(new_stack_driver, case, tmp_path, config)
    assert [tensor.name for tensor in report.inputs] == ["obs", "prev_reward", "state"]


def test_a_filter_before_flattening_with_a_tight_limit(monkeypatch, tmp_path):
    far = Dict(b=Box(900, 901, (2,), np.float64), a=Box(-1, 1, (2, 2)), mode=Discrete(3, start=-1))
    monkeypatch.setitem(robots.OBSERVATIONS, "far", far)
    monkeypatch.setitem(robots.ACTIONS, "gears", MultiDiscrete([3, 4], start=[-1, 5]))
    for action in ("float32", "gears"):
        case = Case("PPO", "torch", "far", action)
        limited = functools.partial(MeanStdFilter, clip_by_value=0.5)
        exported_like_rllib(
            new_stack_driver, case, tmp_path, with_connectors(case, limited, FlattenObservations)
        )


def test_agents_that_share_a_policy_keep_their_own_filters(tmp_path):
    case = CONTINUOUS._replace(filter=True, team=True)
    config = new_stack_driver.config(case)
    config.multi_agent(policies={"shared"}, policy_mapping_fn=lambda *_, **__: "shared")
    with built(config) as algorithm:
        algorithm.train()
        shake(algorithm)
        algorithm.save(str(tmp_path))
        new_stack_driver.filter_of(algorithm.env_runner)._update_stats = False
        (episode,) = algorithm.env_runner.sample(num_episodes=1, explore=False)
    with pytest.raises(ExportError, match="Give --agent one of: left, right"):
        export(tmp_path, tmp_path / "policy.onnx")
    for agent in robots.TEAM:
        report = export(tmp_path, tmp_path / "policy.onnx", agent=agent)
        chosen = np.clip(episode.agent_episodes[agent].get_actions(), -1, 1)
        low, high = case.action_space.low, case.action_space.high
        found = drive(report.file, robots.Robot(case.env_config, agent))
        assert_same_actions(found, list(low + (chosen + 1) * (high - low) / 2))


def test_recordings_without_an_environment(tmp_path):
    case = Case("BC", "torch", "dict", "float32")
    exported_like_rllib(new_stack_driver, case, tmp_path)
    config = new_stack_driver.config(case).evaluation(evaluation_interval=0)
    config.environment(None, observation_space=case.observation_space)
    with built(config.environment(action_space=case.action_space)) as algorithm:
        module = "learner_group/learner/rl_module"
        algorithm.learner_group._learner.module.restore_from_path(tmp_path / "checkpoint" / module)
        algorithm.save(str(tmp_path / "alone"))
    assert not list(tmp_path.glob("alone/**/*connector"))
    export(tmp_path / "alone", tmp_path / "alone.onnx")
    alone, evaluated = (
        drive(tmp_path / name, robots.Robot(case.env_config))
        for name in ("alone.onnx", "policy.onnx")
    )
    assert_same_actions(alone, evaluated)


@pytest.mark.parametrize(
    ("module", "observation"),
    [
        (own_parts.Plain, "float64"),
        (own_parts.ReadsADict, "dict"),
        (own_parts.Remembers, "float32"),
    ],
)
def test_a_users_own_module(module, observation, tmp_path):
    case = CONTINUOUS._replace(observation=observation)
    exported_like_rllib(new_stack_driver, case, tmp_path, with_module(case, module))


@pytest.mark.parametrize(
    ("module", "error"),
    [
        (own_parts.Branches, r"own_parts.py .*\(if observation.max\(\) > 1000:\).*torch.where"),
        (own_parts.UsesNumPy, "takes a number out of PyTorch"),
        (own_parts.Dithers, "would send action = .* where RLlib sends .*random numbers"),
        (own_parts.Counts, "would send action = .* where RLlib sends .*state of its own"),
        (own_parts.Diverged, "RLlib itself sends action = nan"),
        (own_parts.BeyondOnnx, "cannot be traced into ONNX.*lgamma"),
    ],
)
def test_a_module_that_the_file_would_not_match_is_refused(module, error, tmp_path):
    (tmp_path / "policy.onnx").write_bytes(EARLIER)
    with pytest.raises(ExportError, match=error):
        export(saved(with_module(CONTINUOUS, module), tmp_path), tmp_path / "policy.onnx")
    assert (tmp_path / "policy.onnx").read_bytes() == EARLIER


@pytest.mark.parametrize(
    ("pipeline", "pieces", "error"),
    [
        ("env_to_module", [own_parts.Bystander], "Bystander cannot be expressed"),
        ("module_to_env", [own_parts.Bystander], "Bystander cannot be expressed"),
        ("env_to_module", [own_parts.OwnFlattening], "OwnFlattening cannot be expressed"),
        ("env_to_module", [MeanStdFilter, MeanStdFilter], "only one MeanStdFilter"),
    ],
)
def test_other_connectors_are_refused_by_name(pipeline, pieces, error, tmp_path):
    connectors = {f"{pipeline}_connector": lambda *_: [make() for make in pieces]}
    checkpoint = saved(new_stack_driver.config(CONTINUOUS).env_runners(**connectors), tmp_path)
    with pytest.raises(ExportError, match=error):
        export(checkpoint, tmp_path / "policy.onnx")
    assert not (tmp_path / "policy.onnx").exists()


def test_dreamer_is_refused_by_name(tmp_path):
    checkpoint = saved(new_stack_driver.config(Case("DreamerV3", "torch")), tmp_path)
    with pytest.raises(ExportError, match="DreamerV3 cannot be exported"):
        export(checkpoint, tmp_path / "policy.onnx")


def test_a_checkpoint_of_commit_0403953(tmp_path):
    mean, _ = json.loads((released_torch.FOLDER / "sac.json").read_text())["output"]
    report = export(released_torch.FOLDER / "sac", tmp_path / "policy.onnx")
    session = session_for(report.file)
    (action,) = session.run(None, {"obs": np.float32([[0.6, 0.8, -2]])})
    np.testing.assert_allclose(action, [[2 * np.tanh(mean)]], atol=1e-6)


@pytest.mark.parametrize(
    "case",
    [
        Case("PPO", "torch", "dict", "float32", lstm=True, filter=True),
        Case("SAC", "torch", "float32", "float32"),
        Case("DQN", "torch", "image", "discrete"),
    ],
    ids=str,
)
def test_a_pytorch_without_torchscript(case, monkeypatch, tmp_path):
    pytest.importorskip("onnxscript", reason="test_newest_torch.py brings onnxscript")
    monkeypatch.setattr("rllib_export.torch_network._has_torchscript", lambda: False)
    exported_like_rllib(new_stack_driver, case, tmp_path)
