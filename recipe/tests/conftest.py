"""Lets Ray's workers import these files, and skips GPU tests where the GPU does not work."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

HERE = Path(__file__).parent


def pytest_configure():
    inherited = os.environ.get("PYTHONPATH")
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [inherited, str(HERE)]))


def skip_unless_it_computes(gpu):
    # In a process of its own, because a broken GPU can abort or hang the one that uses it.
    command = [sys.executable, HERE / "gpu_trials.py", gpu]
    try:
        trial = subprocess.run(command, capture_output=True, text=True, timeout=300)
    except subprocess.TimeoutExpired:
        pytest.skip("The GPU does not work here: a matrix product never ended")
    if trial.returncode:
        said = trial.stderr.strip().rpartition("\n")[2]
        pytest.skip(f"The GPU does not work here: {said or f'exit status {trial.returncode}'}")


@pytest.fixture(scope="session")
def working_mps():
    skip_unless_it_computes("mps")


@pytest.fixture(scope="session")
def working_metal():
    skip_unless_it_computes("metal")


@pytest.fixture(scope="module", autouse=True)
def gate_mps_tests(request):
    if request.path.name.startswith("test_mps"):
        request.getfixturevalue("working_mps")
