"""Files exported with --float32 give RLlib's actions in OpenCV, which shares no code with ours."""

import importlib
import os

import numpy as np
import pytest
import tree
from acting import assert_same_actions, shake
from exporting import named
from ray.rllib._distro import flavour
from rllib_export import export
from scenarios import robots
from scenarios.case_table import Case
from training import built

pytestmark = pytest.mark.environments("torch_export", "tf_export")

TORCH = flavour.selected() == "torch"
stack = importlib.import_module(f"scenarios.{'new' if TORCH else 'old'}_stack_driver")
MODE = stack.MODES[0]
CASES = [
    Case("PPO", MODE, "float64", "float64", filter=True),
    *(
        pytest.param(case, marks=pytest.mark.slow)
        for case in (
            Case("DQN", MODE, "float32", "discrete"),
            Case("SAC", MODE, "dict", "float32"),
            Case("PPO", MODE, "image", "discrete"),
            Case("PPO", MODE, "float32", "float32", lstm=True),
        )
    ),
]


@pytest.mark.parametrize("case", CASES, ids=str)
def test_opencv_sends_rllibs_actions(case, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(os.environ["OPENCV"])
    import cv2

    with built(stack.config(case)) as algorithm:
        stack.train(algorithm)
        shake(algorithm)
        algorithm.save(str(tmp_path / "saved"))
        _, actions = stack.play(algorithm, case)[robots.SOLO]
    report = export(tmp_path / "saved", tmp_path / "policy.onnx", float32=True)
    network, kinds = cv2.dnn.readNetFromONNX(str(report.file)), {t.name: t for t in report.inputs}
    memory = {"state": np.zeros(kinds["state"].shape[1:])} if case.lstm else {}
    found = []
    for observation in robots.observations(case.observation)[: len(actions)]:
        for name, value in (named("obs", observation) | memory).items():
            network.setInput(np.array([value], kinds[name].dtype), name)
        action, *state = network.forward(["action", *(["next_state"] if memory else [])])
        memory = dict(zip(memory, (it[0] for it in state), strict=True))
        found.append(action.reshape(np.shape(actions[0])))
    assert_same_actions(tree.map_structure(np.asarray, found), actions)
