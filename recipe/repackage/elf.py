"""Adapts a Linux wheel's binaries to a conda environment."""

from __future__ import annotations

import os
import subprocess
from fnmatch import fnmatchcase
from pathlib import Path

from .layout import STRIPPED

CONDA_RUNTIME = {"libstdc++.so.6", "libgcc_s.so.1"}


def adapt(site_packages: Path) -> None:
    for path in sorted(site_packages.rglob("*")):
        if not _is_elf(path):
            continue
        if fnmatchcase(path.relative_to(site_packages).as_posix(), STRIPPED):
            _run("llvm-strip", "--strip-debug", path)
        if CONDA_RUNTIME & set(_run("patchelf", "--print-needed", path).split()):
            # site-packages ends up in lib/python3.x/, two levels below the runtime.
            lib = os.path.relpath(site_packages.parents[1], path.parent)
            _run("patchelf", "--force-rpath", "--set-rpath", f"$ORIGIN/{lib}", path)


def _is_elf(path: Path) -> bool:
    if path.suffix == ".py" or not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(4) == b"\x7fELF"


def _run(*command: str | Path) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
