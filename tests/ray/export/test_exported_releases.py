"""TensorFlow checkpoints of other kinds than a fresh one."""

import sys
import tarfile

import numpy as np
import onnxruntime
import pytest
import released_runs
import stock_names
from exporting import assert_same_actions, drive, named
from ray.rllib.utils.checkpoints import convert_to_msgpack_checkpoint
from rllib_export import ExportError, export
from scenarios import old_stack_driver, robots
from scenarios.case_table import Case
from scenarios.processes import ROOT
from training import built

pytestmark = pytest.mark.environments("tf_export")

slow = pytest.mark.slow
PYTORCH_CHECKPOINT = ROOT / "tests/data/checkpoints/torch/ppo"


@pytest.mark.parametrize(
    "name",
    [
        "ppo-unsorted-filter",
        pytest.param("ppo-graph-grids", marks=slow),
        pytest.param("ppo-graph-switches-filter", marks=slow),
        pytest.param("dqn-wide", marks=slow),
    ],
)
def test_the_first_releases_layouts(name, tmp_path):
    with tarfile.open(released_runs.ARCHIVE) as archive:
        archive.extractall(tmp_path, filter="data")
    imports = [released_runs.__file__]
    report = export(tmp_path / name, tmp_path / "policy.onnx", imports=imports)
    session = onnxruntime.InferenceSession(report.file)
    sensor = released_runs.Sensor(released_runs.config(name).env_config)
    for answer in np.load(tmp_path / name / "expected.npz")["answers"]:
        feed = {name: part[None] for name, part in named("obs", sensor.reset()[0]).items()}
        np.testing.assert_allclose(np.ravel(session.run(None, feed)), answer[:1], atol=1e-5)


@slow
def test_a_checkpoint_in_msgpack(tmp_path):
    case = Case("PPO", "tf2", "dict", "float32", filter=True)
    with built(old_stack_driver.config(case)) as algorithm:
        algorithm.train()
        algorithm.save(str(tmp_path / "pickled"))
        actions = old_stack_driver.play(algorithm, case)[robots.SOLO][1]
    convert_to_msgpack_checkpoint(str(tmp_path / "pickled"), str(tmp_path / "packed"))
    report = export(tmp_path / "packed", tmp_path / "policy.onnx")
    assert report.algorithm == "PPO"
    assert_same_actions(drive(report.file, robots.Robot(case.env_config)), actions)


@slow
def test_a_checkpoint_that_lacks_variables(tmp_path):
    config = old_stack_driver.config(Case("PPO", "tf2")).training(model=old_stack_driver.ATTENTION)
    with stock_names.named_as_in_stock_ray(), built(config) as algorithm:
        algorithm.save(str(tmp_path / "checkpoint"))
    with pytest.raises(ExportError, match=r"lacks 13 of the model's variables"):
        export(tmp_path / "checkpoint", tmp_path / "policy.onnx")


def test_a_checkpoint_of_the_other_flavour(tmp_path):
    with pytest.raises(ExportError, match=r"trained with PyTorch.*ray-rllib-torch"):
        export(PYTORCH_CHECKPOINT, tmp_path / "policy.onnx")


def test_tf2onnx_is_asked_for(tmp_path, monkeypatch):
    with tarfile.open(released_runs.ARCHIVE) as archive:
        archive.extractall(tmp_path, filter="data")
    monkeypatch.setitem(sys.modules, "tf2onnx", None)
    with pytest.raises(ExportError, match="conda install tf2onnx"):
        export(tmp_path / "ppo-graph-grids", tmp_path / "a.onnx", imports=[released_runs.__file__])
