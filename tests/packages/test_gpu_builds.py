"""The PyTorch that --install chooses, among stand-ins with the names of conda-forge's builds."""

import functools
import sys
from pathlib import Path

import pytest
from bundling import add_package
from rllib_doctor.jetson import Jetson
from support import LINUX

from feedstock.artifacts.environments import Installer
from feedstock.bootstrap.install_target import installed
from feedstock.bootstrap.process import Log
from feedstock.build import gpu_builds

NO_KERNEL = "CUDA error: no kernel image is available for execution on the device"
OLD_DRIVER = "its NVIDIA driver cannot run CUDA 12.9, and may be too old"


@pytest.mark.parametrize(
    ("board", "complaint", "build", "warning"),
    [
        (Jetson("Orin", 36), "", "cuda_tegra", None),
        (Jetson("Orin", 36), NO_KERNEL, "cpu", NO_KERNEL),
        (Jetson("Xavier", 35), "", "cpu", "no GPU build for Xavier with JetPack 5"),
        (Jetson("Thor", 38), "", "cpu", "did not install"),
        (None, "", "cuda_sbsa", None),
        (None, OLD_DRIVER, "cpu", OLD_DRIVER),
        (None, gpu_builds.NO_GPU, "cuda_sbsa", None),
    ],
    ids=str,
)
def test_it_ends_with_a_build_that_computes(
    tmp_path, monkeypatch, board, complaint, build, warning
):
    add = functools.partial(add_package, tmp_path / "channel")
    python = f"#!/bin/sh\necho {complaint} >&2; exit {int(bool(complaint))}"
    add("flavour", depends=["pytorch"], files={"bin/python": python})
    add("cuda-version", "12.9")
    add("pytorch", build="cpu")
    add("pytorch-cpu", depends=["pytorch * cpu"])
    for number, variant in enumerate(("tegra", "sbsa"), start=1):
        add("arm-variant", build=variant)
        depends = ["__cuda", f"arm-variant * {variant}"]
        add("pytorch", build=f"cuda_{variant}", build_number=number, depends=depends)
        add("pytorch-gpu", build=variant, depends=[f"pytorch * cuda_{variant}"])
    monkeypatch.setenv("CONDA_OVERRIDE_CUDA", "12.6")
    monkeypatch.setattr("feedstock.bootstrap.conda_settings.CONDA_FORGE", ["--override-channels"])
    # micromamba would take another case's package of the same name from its cache.
    monkeypatch.setenv("RAY_FEEDSTOCK_CACHE", str(tmp_path / "cache"))
    prefix = tmp_path / "env"
    (prefix / "conda-meta").mkdir(parents=True)
    (prefix / "conda-meta" / "history").touch()

    installer = Installer(LINUX, tmp_path / "channel", Log(tmp_path / "log"))
    why = gpu_builds.add_with_pytorch(installer, prefix, ["flavour"], board)
    assert installed(prefix, "pytorch") == f"1-{build}"
    assert installed(prefix, "flavour")
    assert warning in why if warning else why is None


@pytest.mark.parametrize(("gpus", "excused"), [(0, True), (1, False)])
def test_an_old_driver_is_not_taken_for_a_login_node(tmp_path, monkeypatch, gpus, excused):
    """With a driver that is too old, PyTorch counts the GPU and cannot use it."""
    (tmp_path / "numpy.py").write_text(
        "from unittest.mock import MagicMock as M; random = float32 = M()"
    )
    (tmp_path / "torch.py").write_text(
        "from types import SimpleNamespace as N; version = N(cuda='12.9')\n"
        f"cuda = N(is_available=lambda: False, device_count=lambda: {gpus})"
    )
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    complaint = gpu_builds._complaint(Path(sys.prefix))
    assert complaint == (gpu_builds.NO_GPU if excused else OLD_DRIVER)
