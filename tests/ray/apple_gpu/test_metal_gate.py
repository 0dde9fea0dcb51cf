"""The Metal package test runs only where the GPU computes. The CPU stands in for it."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
import tensorflow as tf
import training
from gpu_trials import complaint

pytestmark = pytest.mark.environments("tf")

PACKAGE_TESTS = Path(training.__file__).parent


@pytest.mark.only_on("linux", reason="A Mac's GPU cannot be hidden.")
def test_it_is_skipped_with_the_reason_where_there_is_no_gpu():
    test = f"{PACKAGE_TESTS}/test_metal_plugin.py::test_gradient_descent_on_the_gpu"
    no_gpu = {**os.environ, "CUDA_VISIBLE_DEVICES": ""}
    run = subprocess.run(
        [sys.executable, "-m", "pytest", test], env=no_gpu, capture_output=True, text=True
    )
    assert run.returncode == 0, run.stdout
    assert "SKIPPED" in run.stdout
    assert "reports no Metal device" in run.stdout


@pytest.mark.parametrize(
    ("error", "expected"), [(0, None), (1, "its matrix product differs from the CPU's")]
)
def test_only_a_right_product_lets_it_run(monkeypatch, error, expected):
    device, matmul = tf.device, tf.matmul
    monkeypatch.setattr(tf.config, "list_physical_devices", lambda kind: ["the stand-in"])
    monkeypatch.setattr(tf, "device", lambda name: device("/CPU:0"))
    monkeypatch.setattr(tf, "matmul", lambda a, b: matmul(a, b) + error)
    assert complaint("metal") == expected
