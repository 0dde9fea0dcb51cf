"""Pins every package of the toolchain by its hash, for the hosts that solve."""

from __future__ import annotations

import json
import subprocess
from collections.abc import Sequence
from pathlib import Path

from recipe.repackage.platforms import PLATFORMS

from .conda_settings import CONDA_FORGE, mamba_variables
from .errors import FeedstockError
from .process import Command, network_or_disk_trouble

FOLDER = Path(__file__).with_name("locked")


def file_of(name: str, host: str) -> Path:
    return FOLDER / f"{name}-{host}.txt"


def _heading(specs: Sequence[str]) -> str:
    return f"# `python3 -m feedstock lock` wrote this for: {' '.join(specs)}"


def pinned(name: str, specs: Sequence[str], host: str) -> list[str]:
    """The locked form of `specs`; they themselves where this host has no lock for them."""
    file = file_of(name, host)
    heading, *lines = file.read_text().splitlines() if file.exists() else [""]
    if heading != _heading(specs):
        return list(specs)
    return ["{}={}={}[sha256={}]".format(*line.split()) for line in lines]


def write(micromamba: Path, name: str, specs: Sequence[str], host: str) -> bool:
    """Return whether conda-forge could supply `specs`. If not, an older lock is kept."""
    command: Command = [micromamba, "create", "--dry-run", "--json", "--name", "lock"]
    command += ["--platform", host, *CONDA_FORGE, *specs]
    # The oldest system and processor, so that the lock suits every such host.
    oldest = {**PLATFORMS[host].assumed_system, "CONDA_OVERRIDE_ARCHSPEC": PLATFORMS[host].machine}
    solve = subprocess.run(
        command, env={**mamba_variables(), **oldest}, capture_output=True, text=True, check=False
    )
    if solve.returncode:
        if trouble := network_or_disk_trouble(solve.stdout + solve.stderr):
            raise FeedstockError(f"Could not ask conda-forge. {trouble}")
        return False
    packages = json.loads(solve.stdout)["actions"]["LINK"]
    lines = sorted("{name} {version} {build} {sha256}".format(**package) for package in packages)
    FOLDER.mkdir(exist_ok=True)
    file_of(name, host).write_text("\n".join([_heading(specs), *lines]) + "\n")
    return True


def verify(prefix: Path, specs: Sequence[str]) -> None:
    """Refuse an environment that lacks a package with a hash that `specs` name."""
    records = (json.loads(file.read_text()) for file in prefix.glob("conda-meta/*.json"))
    installed = {f"sha256={record.get('sha256')}]" for record in records}
    for spec in specs:
        name, _, digest = spec.partition("[")
        if digest and digest not in installed:
            raise FeedstockError(
                f"{name} does not have the hash in {FOLDER}. Check your conda mirror."
            )
