"""rllib-doctor and the package tests, on Macs whose GPU Ray misses or that cannot compute."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
import training
from doctoring import doctor, failed

pytestmark = [
    pytest.mark.environments("mps"),
    pytest.mark.only_on("linux", reason="The stand-in for MPS runs there."),
]

PACKAGE_TESTS = Path(training.__file__).parent
GITHUBS_MAC = {"MPS_STANDIN_UNLISTED": "1", "MPS_STANDIN_FAULT": "allocation"}


def assert_trained_on_the_gpu(checks):
    assert not failed(checks)
    data = checks["train_gpu"]["data"]
    assert data["difference"] < 1e-5
    assert data[f"{data['faster'].lower()}_seconds"] == min(
        data["cpu_seconds"], data["gpu_seconds"]
    )


@pytest.mark.slow
def test_the_doctor_compares_the_gpu_with_the_cpu():
    checks = doctor()
    assert_trained_on_the_gpu(checks)
    assert checks["gpus"]["data"] == {"ray": 1, "framework": 1}


@pytest.mark.slow
def test_the_doctor_tries_and_advises_num_gpus_where_ray_counts_none():
    checks = doctor(MPS_STANDIN_UNLISTED="1")
    assert_trained_on_the_gpu(checks)
    assert checks["gpus"]["data"] == {"ray": 0, "framework": 1}
    assert "ray.init(num_gpus=1)" in checks["gpus"]["fix"]


def test_the_doctor_passes_on_githubs_mac_and_advises_no_gpu():
    checks = doctor(**GITHUBS_MAC)
    assert not failed(checks)
    assert checks["train_cpu"]["status"] == "ok"
    assert "MPS backend out of memory" in checks["train_gpu"]["summary"]
    assert "num_gpus=1" not in str(checks)


@pytest.mark.parametrize(
    ("variables", "reason"),
    [
        (GITHUBS_MAC, "Ray counts no GPU"),
        ({"MPS_STANDIN_FAULT": "arithmetic"}, "differs from the CPU's"),
        pytest.param({"MPS_STANDIN_FAULT": "allocation"}, "out of memory", marks=pytest.mark.slow),
    ],
)
def test_the_mps_package_tests_are_skipped_with_the_reason(variables, reason):
    command = [sys.executable, "-m", "pytest", PACKAGE_TESTS / "test_mps.py"]
    run = subprocess.run(command, env={**os.environ, **variables}, capture_output=True, text=True)
    assert run.returncode == 0, run.stdout
    assert "passed" not in run.stdout
    assert any(line.startswith("SKIPPED") and reason in line for line in run.stdout.splitlines())


def test_a_working_gpu_is_let_through():
    """Otherwise every MPS test would be skipped, and nothing would fail."""
    subprocess.run([sys.executable, PACKAGE_TESTS / "gpu_trials.py", "mps"], check=True)
