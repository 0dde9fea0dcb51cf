"""Which PyTorch --install takes where there is an NVIDIA GPU, and the way back to the CPU."""

from __future__ import annotations

import shlex
import subprocess
import sys
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from .. import RECIPE
from ..artifacts.environments import Installer
from ..bootstrap.install_target import installed
from ..bootstrap.process import Command, CommandFailed

if TYPE_CHECKING:
    from rllib_doctor.jetson import Jetson

ON_THE_CPU = "pytorch-cpu"
TRIAL = RECIPE / "tests" / "gpu_trials.py"
TRIAL_SECONDS = 300
NO_GPU = "PyTorch reports no CUDA device"


def this_jetson() -> Jetson | None:
    sys.path.append(str(RECIPE / "src" / "ray-rllib"))
    from rllib_doctor import jetson

    return jetson.detect()


def add_with_pytorch(
    installer: Installer, prefix: Path, specs: list[str], board: Jetson | None
) -> str | None:
    """Install `specs` with a PyTorch that computes here. Return why that is the CPU's, if it is."""
    trouble = None
    if board and not board.build:
        trouble = f"conda-forge has no GPU build for {board}"
    elif board and board.build:
        try:
            installer.add(prefix, [*specs, *shlex.split(board.build.specs)])
        except CommandFailed:
            trouble = f"the build for {board} did not install (see {installer.log.path})"
    else:
        installer.add(prefix, specs)
    if not trouble and "cuda" in (installed(prefix, "pytorch") or ""):
        trouble = _complaint(prefix)
        # A server's login node may have no GPU, and that build works on its CPU.
        if trouble == NO_GPU and not board:
            trouble = None
    if trouble:
        replace(installer, cuda=False).add(prefix, [*specs, ON_THE_CPU])
    return trouble


def _complaint(prefix: Path) -> str | None:
    command: Command = [prefix / "bin" / "python", TRIAL, "cuda"]
    try:
        trial = subprocess.run(
            command, capture_output=True, text=True, timeout=TRIAL_SECONDS, check=False
        )
    except subprocess.TimeoutExpired:
        return "a matrix product on it never ended"
    said = trial.stderr.strip().rpartition("\n")[2]
    return (said or f"its trial ended with status {trial.returncode}") if trial.returncode else None
