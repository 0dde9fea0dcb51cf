"""An exported file scales observations just where its policy does."""

import importlib
import os

import numpy as np
import pytest
import released_third
import rllib_export
from exporting import assert_same_actions, drive, exported_like_rllib, named
from gymnasium.spaces import Box, Dict
from ray.rllib._distro import flavour
from scenarios import robots
from scenarios.case_table import Case
from training import built

pytestmark = pytest.mark.environments("torch_export", "tf_export")

TORCH = flavour.selected() == "torch"
stack = importlib.import_module(f"scenarios.{'new' if TORCH else 'old'}_stack_driver")


@pytest.mark.skipif(not TORCH, reason="That release's camera policy is PyTorch's")
def test_an_older_camera_policy_stays_unscaled_in_a_config_that_would_scale(tmp_path):
    expected = released_third.unpack("torch", tmp_path)["camera"]
    with built(released_third.camera_config()) as algorithm:
        algorithm.restore(str(tmp_path / "camera"))
        algorithm.save(str(tmp_path / "again"))
        assert algorithm.train()["training_iteration"] == 2
    rllib_export.export(tmp_path / "again", tmp_path / "again.onnx")
    for name in ("again", "again.onnx"):
        found = released_third.camera_actions(tmp_path / name)
        np.testing.assert_allclose(found, expected, rtol=1e-4)


@pytest.mark.slow
def test_bytes_and_far_values_inside_a_dict_also_with_opencv(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(os.environ["OPENCV"])
    import cv2

    space = Dict(gauge=Box(1000, 1010, (2,)), lights=Box(0, 255, (3,), np.uint8))
    monkeypatch.setitem(robots.OBSERVATIONS, "panel", space)
    case = Case("PPO", stack.MODES[0], "panel", "float32")
    report = exported_like_rllib(stack, case, tmp_path)
    actions = drive(report.file, robots.Robot(case.env_config))
    network, found = cv2.dnn.readNetFromONNX(str(report.file)), []
    for observation in robots.observations("panel")[: len(actions)]:
        for name, value in named("obs", observation).items():
            network.setInput(np.array([value]), name)
        found.append(network.forward("action").ravel())
    assert_same_actions(found, actions)
