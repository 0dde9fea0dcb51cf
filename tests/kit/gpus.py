"""This machine's GPU, for tests that train on it."""

import functools
import subprocess
import sys

import gpu_trials
import pytest
from ray.rllib._distro import flavour


def kind_and_name():
    """The kind is an argument of gpu_trials.py, whose trial of Metal suits any TensorFlow."""
    if flavour.selected() == "tf":
        import tensorflow as tf

        for device in tf.config.list_physical_devices("GPU"):
            return "metal", tf.config.experimental.get_device_details(device).get("device_name")
        pytest.skip("TensorFlow finds no GPU")
    import torch

    if torch.backends.mps.is_available():
        return "mps", "MPS"
    if torch.cuda.is_available():
        return "cuda", f"{torch.cuda.get_device_name()}, CUDA {torch.version.cuda}"
    pytest.skip("PyTorch finds no GPU")


@functools.cache
def complaint(kind):
    # In a process of its own, because a broken GPU can abort or hang the one that uses it.
    command = [sys.executable, gpu_trials.__file__, kind]
    try:
        trial = subprocess.run(command, capture_output=True, text=True, timeout=300)
    except subprocess.TimeoutExpired:
        return "a matrix product never ended"
    said = trial.stderr.strip().rpartition("\n")[2]
    return (said or f"exit status {trial.returncode}") if trial.returncode else None


def working_gpu():
    """Its name. Skips the test if there is none, or a virtual Mac only pretends to have one."""
    kind, name = kind_and_name()
    if why := complaint(kind):
        pytest.skip(f"The GPU does not work here: {why}")
    return name
