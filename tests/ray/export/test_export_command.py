"""The rllib-export command, on good input and on bad."""

import importlib
import json
import os
import shutil
import subprocess
import sys

import onnx
import pytest
from exporting import EARLIER, assert_same_actions, command, drive
from ray import tune
from ray.rllib._distro import flavour
from rllib_export import ExportError, export
from scenarios import old_stack_driver, robots
from scenarios.case_table import Case
from training import built, start_ray

pytestmark = pytest.mark.environments("torch_export", "tf_export")

TORCH = flavour.selected() == "torch"
stack = importlib.import_module(
    "scenarios.new_stack_driver" if TORCH else "scenarios.old_stack_driver"
)
CASE = Case("PPO", stack.MODES[0], "camera", "dict", filter=True, team=True)
# The files that an export reads.
NEEDED = (
    [
        "algorithm_state.pkl",
        "class_and_ctor_args.pkl",
        "env_runner/env_to_module_connector/class_and_ctor_args.pkl",
        "env_runner/env_to_module_connector/MeanStdFilter/state.pkl",
        "env_runner/module_to_env_connector/class_and_ctor_args.pkl",
        "learner_group/learner/rl_module/class_and_ctor_args.pkl",
        "learner_group/learner/rl_module/left/module_state.pkl",
    ]
    if TORCH
    else ["algorithm_state.pkl", "policies/left/policy_state.pkl"]
)


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("trained") / "run 1 (ü) [%20]"
    with built(stack.config(CASE)) as algorithm:
        algorithm.train()
        algorithm.save(str(folder.with_name("saved")))
        actions = stack.play(algorithm, CASE)["left"][1]
    return folder.with_name("saved").rename(folder), actions


@pytest.fixture
def checkpoint(trained):
    return trained[0]


def test_nothing_but_a_model_is_replaced(checkpoint, tmp_path):
    script, pipe = tmp_path / "robot.onnx", tmp_path / "pipe"
    script.write_text("print('mine')")
    os.mkfifo(pipe)
    for target, error in [
        (script, "no ONNX model"),
        (pipe, "a pipe"),
        (f"{tmp_path}/a/", "folder"),
    ]:
        with pytest.raises(ExportError, match=error):
            export(checkpoint, target, policy="left")
    assert script.read_text() == "print('mine')" and pipe.is_fifo()
    assert len(list(tmp_path.iterdir())) == 2
    script.write_bytes(EARLIER)
    assert export(checkpoint.as_uri(), script.as_uri(), policy="left").file == str(script)
    assert len(script.read_bytes()) > 1000


def test_onnxruntime_is_told_not_to_report(tmp_path):
    seen = "import os; print(os.environ.get('ORT_DISABLE_TELEMETRY'), flush=True); os._exit(0)"
    (tmp_path / "onnxruntime.py").write_text(seen)
    (tmp_path / "policy.onnx").touch()
    for call in ("rllib_evaluate.load('policy.onnx')", "rllib_export.export('a', 'b')"):
        code = "import os; os.environ.pop('ORT_DISABLE_TELEMETRY', 0)\n"
        code += f"import rllib_evaluate, rllib_export\ntry: {call}\nfinally: import onnxruntime"
        assert subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path) == b"1\n"


def test_it_writes_one_file_and_reports_it(trained, tmp_path):
    checkpoint, actions = trained
    ran = command(f"{checkpoint}/", "my policy.onnx", "--policy", "left", "--json", cwd=tmp_path)
    assert ran.returncode == 0, ran.stderr
    assert "Ray instance" not in ran.stderr
    (file,) = tmp_path.iterdir()
    assert_same_actions(drive(file, robots.Robot(CASE.env_config, "left")), actions)

    report = json.loads(ran.stdout)
    assert (report["file"], report["algorithm"], report["policy"]) == (str(file), "PPO", "left")
    assert report["inputs"] == [
        {"name": "obs.camera", "dtype": "uint8", "shape": ["batch", 42, 42, 1]},
        {"name": "obs.mode", "dtype": "int64", "shape": ["batch"]},
    ]
    assert report["outputs"] == [
        {"name": "action.grip", "dtype": "int64", "shape": ["batch"]},
        {"name": "action.move", "dtype": "float32", "shape": ["batch", 2]},
    ]
    assert report["largest_difference"] < 1e-4 and report["seconds_per_action"] > 0

    metadata = {entry.key: entry.value for entry in onnx.load(file).metadata_props}
    assert (metadata["format_version"], metadata["algorithm"]) == ("1", "PPO")
    assert metadata["ray_version"] == importlib.metadata.version("ray")
    assert json.loads(metadata["action_space"])["spaces"] == {
        "move": {"type": "Box", "dtype": "float32", "shape": [2], "low": 2, "high": 5},
        "grip": {"type": "Discrete", "dtype": "int64", "shape": [], "n": 2, "start": 0},
    }
    assert sys.prefix.encode() not in file.read_bytes()


def test_a_refusal_is_one_message(checkpoint, tmp_path):
    ran = command(checkpoint, tmp_path / "policy.onnx")
    assert (ran.returncode, ran.stdout) == (1, "")
    assert ran.stderr.endswith("needs a choice. Give --policy one of: left, right.\n")
    assert "Traceback" not in ran.stderr
    assert "pickle" in command("--help").stdout
    assert b"pickle" in subprocess.check_output([sys.executable, "-m", "rllib_export", "--help"])


@pytest.mark.parametrize("name", NEEDED)
@pytest.mark.parametrize("damage", ["missing", "empty", "half", "foreign"])
def test_a_damaged_checkpoint_leaves_the_earlier_file(checkpoint, name, damage, tmp_path):
    copy = shutil.copytree(checkpoint, tmp_path / "copy")
    whole = (copy / name).read_bytes()
    contents = {"empty": b"", "half": whole[:40], "foreign": b"\x80\x04]\x94."}
    (copy / name).unlink()
    if damage != "missing":
        (copy / name).write_bytes(contents[damage])
    (tmp_path / "policy.onnx").write_bytes(EARLIER)
    with pytest.raises(ExportError, match=r"Copy (it|the whole checkpoint) again"):
        export(copy, tmp_path / "policy.onnx", policy="left")
    assert (tmp_path / "policy.onnx").read_bytes() == EARLIER
    assert len(list(tmp_path.iterdir())) == 2


def test_wrong_arguments_say_the_way_out(checkpoint, tmp_path):
    file, part = tmp_path / "policy.onnx", checkpoint / NEEDED[-1]
    before = part.read_bytes()
    for source, target, options, error in [
        (tmp_path / "nowhere", file, {}, "There is no .*nowhere"),
        ("x" * 300, file, {}, "A path cannot be used.*too long"),
        (tmp_path, file, {}, "is no checkpoint of an RLlib algorithm"),
        (sys.executable, file, {}, "is no checkpoint of an RLlib algorithm"),
        (shutil.make_archive(checkpoint, "zip", checkpoint), file, {}, "Unpack it"),
        (part.parent, file, {}, "only a part of a checkpoint. Name .*run 1"),
        (checkpoint, tmp_path, {}, "is a folder"),
        (checkpoint, tmp_path / "new/policy.onnx", {}, "There is no folder"),
        (checkpoint, part, {}, "is part of the checkpoint"),
        (checkpoint, file, {"policy": "middle"}, "no policy 'middle'.*one of: left, right"),
        (checkpoint, file, {"imports": ["nowhere"]}, "needs the module 'nowhere'"),
        (checkpoint, file, {"imports": ["nowhere.py"]}, "There is no file nowhere.py"),
        (checkpoint, "/dev/fd/policy.onnx", {"policy": "left"}, "cannot be written"),
    ]:
        with pytest.raises(ExportError, match=error):
            export(source, target, **options)
    assert part.read_bytes() == before
    assert not list(tmp_path.iterdir())


@pytest.mark.skipif(not TORCH, reason="Finding a trial's checkpoint is the same in both flavours")
def test_a_tune_trial_gives_its_last_checkpoint(tmp_path):
    start_ray()
    saving = tune.CheckpointConfig(checkpoint_frequency=1)
    run = tune.RunConfig("run", str(tmp_path), checkpoint_config=saving, verbose=0)
    run.stop = {"training_iteration": 2}
    config = stack.config(Case("PPO", "torch"))
    (result,) = tune.Tuner("PPO", param_space=config, run_config=run).fit()
    report = export(result.path, tmp_path / "policy.onnx")
    assert report.checkpoint == f"{result.path}/checkpoint_000001"
    assert "\n  obs: float32 [batch, 3]\nOutputs\n  action: int64 [batch]\nLargest" in str(report)

    shutil.copytree(result.path, tmp_path / "run/second")
    with pytest.raises(ExportError, match=r"(?s)several trials.*run/second"):
        export(tmp_path / "run", tmp_path / "policy.onnx")
    (tmp_path / "run/second/result.json").write_text(
        '{"env_runners": {"episode_return_mean": 9e9}}'
    )
    best = export(tmp_path / "run", tmp_path / "policy.onnx", best=True)
    assert best.checkpoint == f"{tmp_path}/run/second/checkpoint_000001"


OWN_MODEL = """
from ray.rllib.models import ModelCatalog
from ray.rllib.policy.view_requirement import ViewRequirement
from gymnasium.spaces import Box
from ray.rllib.models.{0}.fcnet import FullyConnectedNetwork
import {1} as framework

class Stacked(FullyConnectedNetwork):
    def __init__(self, space, *others):
        super().__init__(Box(0, 9, (9,)), *others)
        self.obs_space = space
        self.view_requirements["obs"].space = space
        self.view_requirements["frames"] = ViewRequirement("obs", space, shift="-2:0")

    def forward(self, columns, state, lengths):
        frames = framework.reshape(columns["frames"], [-1, 9]) / 9
        return super().forward({{"obs_flat": frames}}, state, lengths)

ModelCatalog.register_custom_model("stacked", Stacked)
"""


@pytest.mark.slow
def test_a_registered_model_that_stacks_frames_is_found_with_import(tmp_path, monkeypatch):
    source = tmp_path / "own_model.py"
    source.write_text(OWN_MODEL.format(*(("torch", "torch") if TORCH else ("tf", "tensorflow"))))
    monkeypatch.syspath_prepend(tmp_path)
    importlib.import_module("own_model")
    case = Case("PPO", stack.MODES[0], "float32", "float32")
    config = old_stack_driver.config(case).training(model={"custom_model": "stacked"})
    with built(config) as algorithm:
        algorithm.train()
        algorithm.save(str(tmp_path / "checkpoint"))
        actions = old_stack_driver.play(algorithm, case)[robots.SOLO][1]
    arguments = (tmp_path / "checkpoint", tmp_path / "policy.onnx")
    refused = command(*arguments)
    assert refused.returncode == 1 and "--import" in refused.stderr, refused.stderr
    ran = command(*arguments, "--import", "own_model", cwd=tmp_path)
    assert ran.returncode == 0, ran.stderr
    assert_same_actions(drive(arguments[1], robots.Robot(case.env_config)), actions)


def test_without_the_module_of_the_environment(checkpoint, tmp_path):
    """The new API stack does without it. Neither starts Ray."""
    script = f"""
import sys, ray, rllib_export
sys.modules["scenarios.robots"] = None
try:
    rllib_export.export({str(checkpoint)!r}, "policy.onnx", policy="left")
except rllib_export.ExportError as error:
    print(error)
assert not ray.is_initialized()
"""
    ran = subprocess.run(
        [sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True
    )
    assert ran.returncode == 0, ran.stderr
    assert (tmp_path / "policy.onnx").exists() == TORCH
    assert ("needs the module 'scenarios.robots'" in ran.stdout) != TORCH, ran.stdout
