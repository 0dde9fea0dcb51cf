"""What rllib-doctor makes of findings that this machine cannot produce."""

import pytest
from rllib_doctor import installation, machine, runtime
from rllib_doctor.sandbox import Findings


def diagnose(monkeypatch, ray_gpus, framework_gpus, difference=0.0):
    stages = {
        "framework": {"name": "PyTorch", "version": "2", "gpus": framework_gpus},
        "ray_import": {"version": "2"},
        "ray_start": {"gpus": ray_gpus},
        "train_cpu": {"seconds": 1.0},
    }
    if framework_gpus:
        stages["train_gpu"] = {"cpu_seconds": 2.0, "gpu_seconds": 1.0, "difference": difference}
    monkeypatch.setattr(runtime, "probe", lambda *_: Findings(stages, None))
    return {check.name: check for check in runtime.checks("torch", timeout=1)}


def test_a_jetson_is_told_what_to_set(monkeypatch):
    checks = diagnose(monkeypatch, ray_gpus=0, framework_gpus=1)
    assert "ray.init(num_gpus=1)" in checks["gpus"].fix
    assert "the GPU was faster" in checks["train_gpu"].summary


def test_a_gpu_that_the_framework_cannot_use(monkeypatch):
    checks = diagnose(monkeypatch, ray_gpus=1, framework_gpus=0)
    assert "ray.init(num_gpus=0)" in checks["gpus"].fix
    assert checks["train_gpu"].status == "skipped"


@pytest.mark.parametrize("difference", [0.5, None])
def test_a_gpu_with_wrong_numbers_fails(monkeypatch, difference):
    assert diagnose(monkeypatch, 1, 1, difference)["train_gpu"].status == "failed"


def test_a_small_machine_is_warned(monkeypatch):
    monkeypatch.setattr("os.sysconf", {"SC_PAGE_SIZE": 16384, "SC_PHYS_PAGES": 60_000}.get)
    platform, memory, _ = machine.checks()
    assert "16K pages" in platform.summary
    assert memory.status == "warning"


def test_a_folder_left_by_a_removed_framework_is_no_framework(monkeypatch, tmp_path):
    monkeypatch.delenv("RLLIB_FRAMEWORK", raising=False)
    (tmp_path / "torch").mkdir()
    monkeypatch.syspath_prepend(tmp_path)
    assert installation.framework_in_use() is None
    (tmp_path / "torch" / "__init__.py").touch()
    assert installation.framework_in_use() == "torch"
