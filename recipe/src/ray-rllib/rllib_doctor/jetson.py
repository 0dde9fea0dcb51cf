"""Tells which PyTorch suits an NVIDIA Jetson.

On ARM, conda-forge's default CUDA builds are for servers. On a board that they do not
suit, they report a GPU, and then every kernel fails.
"""

from __future__ import annotations

import contextlib
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from . import Check
from .installation import conda_record, framework_in_use, is_wheel, pip_name

# By the chip in the device tree.
BOARDS = {"210": "Nano or TX1", "186": "TX2", "194": "Xavier", "234": "Orin", "264": "Thor"}
# By the release of Jetson Linux.
JETPACKS = {32: "4", 34: "5", 35: "5", 36: "6", 38: "7", 39: "7.2"}
# A container may hide the device tree. These releases run on one board each.
ONLY_BOARD = {36: "Orin", 38: "Thor"}

ON_THE_CPU = "conda install ray-rllib-torch pytorch-cpu"


def _version(package: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", conda_record(package).get("version", ""))))


def _is_tegra_build() -> bool:
    return "tegra" in conda_record("arm-variant").get("build", "")


def _is_cuda_13_build() -> bool:
    return str(conda_record("pytorch").get("build", "")).startswith("cuda13")


def _has_orin_kernels() -> bool:
    build = (_version("pytorch"), conda_record("pytorch").get("build_number", 0))
    return _is_cuda_13_build() and build >= ((2, 13, 0), 202)


@dataclass(frozen=True)
class Build:
    specs: str
    is_installed: Callable[[], bool]

    @property
    def install_line(self) -> str:
        return f"conda install ray-rllib-torch {self.specs}"


TEGRA = Build('pytorch-gpu "arm-variant=*=tegra" cuda-version=12.9', _is_tegra_build)
CUDA_13 = Build("pytorch-gpu cuda-version=13", _is_cuda_13_build)
CUDA_13_FOR_ORIN = Build('"pytorch-gpu>=2.13" cuda-version=13', _has_orin_kernels)


@dataclass(frozen=True)
class Jetson:
    board: str | None
    release: int | None

    @property
    def jetpack(self) -> str | None:
        return JETPACKS.get(self.release or 0)

    @property
    def build(self) -> Build | None:
        if self.board == "Thor":
            return CUDA_13
        if self.board not in ("Orin", None) or self.release is None:
            return None
        # The build for Orin also runs on Thor, so it serves when the board is hidden.
        return CUDA_13_FOR_ORIN if self.release >= 39 else TEGRA if self.release == 36 else None

    def __str__(self) -> str:
        unlisted = f"Jetson Linux {self.release}" if self.release else "an unknown JetPack"
        system = f"JetPack {self.jetpack}" if self.jetpack else unlisted
        return f"{self.board or 'a Jetson'} with {system}"


def detect(root: Path = Path("/")) -> Jetson | None:
    def find(pattern: str, file: str) -> str | None:
        with contextlib.suppress(OSError):
            if found := re.search(pattern, (root / file).read_text(errors="replace")):
                return found[1]
        return None

    chip = find(r"nvidia,tegra(\d+)", "proc/device-tree/compatible")
    release = int(find(r"# R(\d+) ", "etc/nv_tegra_release") or 0)
    board = BOARDS.get(chip or "") or ONLY_BOARD.get(release)
    return Jetson(board, release or None) if board or release else None


def check(root: Path = Path("/")) -> Check:
    jetson = detect(root)
    if jetson is None:
        return Check("jetson", "skipped", "this is no Jetson")
    build, pytorch = jetson.build, conda_record("pytorch")
    data = {
        "board": jetson.board,
        "jetpack": jetson.jetpack,
        "install": build and build.install_line,
    }
    cuda = "cuda" in pytorch.get("build", "")

    def verdict(finding: str, fix: str | None = None) -> Check:
        return Check("jetson", "warning" if fix else "ok", f"{jetson}; {finding}", fix, data)

    framework = framework_in_use()
    if (framework and pip_name(framework)) or (is_wheel() and not pytorch):
        data["install"] = None
        return verdict("from pip, only a framework that was built for this JetPack uses the GPU")
    if build and framework == "tf":
        fix = "For the GPU, make another environment with ray-rllib-torch, as --install does."
        return verdict("conda-forge's TensorFlow for ARM uses only the CPU", fix)
    if build and cuda and build.is_installed():
        return verdict("the installed PyTorch is the build for it")
    if build:
        return verdict("its GPU needs another build of PyTorch", f"Run `{build.install_line}`.")
    if jetson.board == "Orin" and jetson.release is None:
        fix = "Run rllib-doctor where /etc/nv_tegra_release is visible, outside any container."
        return verdict("which PyTorch suits it depends on that", fix)
    upgrade = " For the GPU, move to JetPack 6 or 7.2." if jetson.board == "Orin" else ""
    finding = "no GPU build on conda-forge suits it, so train on the CPU"
    return verdict(finding, f"Run `{ON_THE_CPU}`.{upgrade}" if cuda else upgrade.strip() or None)
