"""What an exported file keeps of its environment: its name, its config and its normalisers."""

import json

import gymnasium as gym
import numpy as np
import onnx
import pytest
import rllib_evaluate
from acting import assert_same_actions, command, refusal, returns, shake, steer
from exporting import assert_plain, drive
from ray import tune
from ray.rllib._distro import flavour
from ray.rllib.connectors.env_to_module import FlattenObservations, PrevActionsPrevRewards
from rllib_evaluate.env_memory import Remembered
from rllib_export import ExportError, export
from scenarios import normalized_worlds as worlds
from scenarios.normalized_worlds import stepwise, tiny
from scenarios.scored_worlds import Slider

pytestmark = pytest.mark.environments("torch_export", "tf_export")

TORCH = flavour.selected() == "torch"
slow = pytest.mark.slow
only_torch = pytest.mark.skipif(not TORCH, reason="It is the same in both flavours")


def saved(config, folder, trains=True):
    algorithm = config.build_algo()
    if trains:
        algorithm.train()
    shake(algorithm)
    algorithm.save(str(folder / "saved"))
    algorithm.stop()
    return folder / "saved", folder / "policy.onnx"


def seeded():
    env = Slider()
    env.reset(seed=0)
    return env


def remember(file, **changes):
    """Without changes, the file becomes one of an earlier release."""
    model = onnx.load(file)
    metadata = {entry.key: entry.value for entry in model.metadata_props}
    own = json.loads(metadata.pop("environment"))
    onnx.helper.set_model_props(
        model, metadata | ({"environment": json.dumps(own | changes)} if changes else {})
    )
    onnx.save(model, file)


@only_torch
def test_a_file_scores_as_its_checkpoint_or_asks_for_the_config(tmp_path):
    config = tiny("Pendulum-v1").environment(env_config={"g": 2.0})
    checkpoint, file = saved(config, tmp_path, trains=False)
    export(checkpoint, file)
    short, own = ("--max-steps", 20), ("--env-config", '{"g": 2}')
    expected = pytest.approx(returns(checkpoint, *short), 1e-4)
    assert returns(file, *short) == expected
    assert returns(file, *short, "--env", "gymnasium:Pendulum-v1") == expected
    assert returns(file, *short, "--env-config", '{"g": 10}') != expected

    remember(file, name=None)
    assert "{'g': 2.0}" in refusal(file, "--env", "Pendulum-v1")
    remember(file, name="Pendulum-v1", config=None)
    assert "--env-config" in refusal(file) and returns(file, *short, *own) == expected
    remember(file, name="pathlib.Path", config={})
    assert "which is no environment" in refusal(file)
    remember(file)
    assert "names no environment" in refusal(file)
    assert "without the env_config" in command(file, *short, "--env", "Pendulum-v1")[2]
    assert returns(file, *short, "--env", "Pendulum-v1", *own) == expected


@only_torch
def test_a_secret_does_not_reach_the_file(tmp_path):
    config = tiny(Slider).environment(env_config={"steps": 7, "sim": {"password": "hunter"}})
    checkpoint, file = saved(config, tmp_path, trains=False)
    export(checkpoint, file)
    assert b"hunter" not in file.read_bytes() and "--env-config" in refusal(file)
    found = returns(file, "--env-config", '{"steps": 7}')
    assert found == pytest.approx(returns(checkpoint), 1e-4)


@only_torch
def test_which_configs_are_kept():
    def kept(config):
        return Remembered.from_metadata(Remembered("Arm-v0", config).as_metadata()).config

    for config in [
        {},
        {"g": np.float64(2), "size": (3, 4), "walls": [{"at": [1, 2]}], "mode": "rgb_array"},
        {"num_keys": 3, "max_tokens": 9, "use_key": True, "api_key": None, "map_name": "8x8"},
        {"exclude_current_positions_from_observation": False, "direction": "left"},
    ]:
        assert kept(config) == config
    for config in [
        {"apiKey": "abc"},
        {"pin": 1234},
        {"auth": {"name": "me"}},
        {"HF_TOKEN": "abc"},
        {"arguments": ["--password", "abc"]},
        {"id": "AKIA0123456789EXAMPLE"},
        {"sim": "tcp://me:abc@sim"},
        {"model": "/home/me/arm"},
        {"model": "arm.xml"},
        {"model": "C:\\arm"},
        {"data_dir": "arms"},
        {"/home/me": 1},
        {"reward": abs},
        {"goal": np.zeros(2)},
        {1: 2},
    ]:
        assert kept(config) is None, config


def reading_rewards(env, old_stack):
    config = tiny(env, old_stack)
    if old_stack:
        model = {"use_lstm": True, "lstm_cell_size": 4, "lstm_use_prev_reward": True}
        return config.training(model=model | {"max_seq_len": 5})
    return config.env_runners(
        env_to_module_connector=lambda *_: [
            PrevActionsPrevRewards(n_prev_rewards=1, n_prev_actions=0),
            FlattenObservations(),
        ]
    )


@pytest.mark.parametrize("old_stack", [False, pytest.param(True, marks=slow)] if TORCH else [True])
def test_the_file_takes_raw_observations_and_rewards(old_stack, tmp_path):
    env, around = (worlds.Normalized, gym.Wrapper) if old_stack else (worlds.Stepwise, stepwise)
    checkpoint, file = saved(reading_rewards(env, old_stack), tmp_path)
    report = export(checkpoint, file)
    assert not report.warnings and "prev_reward" in [tensor.name for tensor in report.inputs]
    assert_plain(file)
    wrapped = env()
    actor = rllib_evaluate.load(checkpoint, env=wrapped)
    wrapped.reset(seed=0)
    assert_same_actions(drive(file, around(seeded())), steer(actor, wrapped))
    assert returns(file) == pytest.approx(returns(checkpoint), 1e-4)


@only_torch
def test_a_wrapper_after_the_normaliser_is_refused(tmp_path):
    for config, error in [
        (tiny(worlds.Clipped), "TransformObservation changes"),
        (reading_rewards(worlds.Holder, True), "reads rewards, which Holder may change"),
    ]:
        with pytest.raises(ExportError, match=error):
            export(*saved(config, tmp_path))
    assert not (tmp_path / "policy.onnx").exists()


@only_torch
def test_real_episodes_and_several_agents(tmp_path):
    tune.register_env("pair", worlds.Pair)
    config = tiny("pair").multi_agent(policies={"a", "b"}, policy_mapping_fn=lambda a, *_, **__: a)
    report = export(*saved(config, tmp_path), policy="b", env="pair", float32=True)
    assert report.returns.file == pytest.approx(report.returns.rllib, 1e-4)


@only_torch
@slow
def test_vector_wrappers_of_a_batched_environment(tmp_path):
    batched = {"num_envs_per_env_runner": 2, "gym_env_vectorize_mode": "vector_entry_point"}
    checkpoint, file = saved(tiny(worlds.NormalizedSliders, **batched), tmp_path)
    export(checkpoint, file)
    assert returns(file) == pytest.approx(returns(checkpoint), 1e-4)


@only_torch
def test_a_checkpoint_that_an_earlier_release_saved_without_statistics_says_so(tmp_path):
    config = tiny(Slider)
    config._learning_wrappers = ["NormalizeObservation learns statistics that no checkpoint holds"]
    (warning,) = export(*saved(config, tmp_path, trains=False)).warnings
    assert "Resume its training" in warning
