"""rllib-export brings in no framework, and its graphs run in the onnxruntime beside it."""

import subprocess
from importlib.util import find_spec

import numpy as np
import onnxruntime
from gymnasium.spaces import Box
from rllib_export import operations, spaces
from rllib_export.graph import Graph


def test_no_framework_is_installed():
    assert not find_spec("torch")
    assert not find_spec("tensorflow")


def test_an_action_is_stretched_to_its_bounds():
    graph, motor = Graph(), Box(10, 20, (3,))
    chosen = spaces.inputs(graph, Box(-2, 2, (3,)))
    spaces.outputs(graph, motor, operations.for_environment(graph, chosen, motor, True, False))
    session = onnxruntime.InferenceSession(graph.finish({}).SerializeToString())
    assert session.run(["action"], {"obs": np.float32([[-2, 0, 0.5]])})[0].tolist() == [
        [10, 15, 17.5]
    ]


def test_a_folder_that_is_no_checkpoint_is_refused(tmp_path):
    command = ["rllib-export", tmp_path, tmp_path / "policy.onnx"]
    refused = subprocess.run(command, capture_output=True, text=True)
    assert refused.returncode == 1
    assert "is no checkpoint of an RLlib algorithm" in refused.stderr
