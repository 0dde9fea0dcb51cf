"""Installs built packages into fresh environments, as a user would."""

from __future__ import annotations

import functools
import os
import subprocess
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from recipe.repackage.platforms import PLATFORMS

from ..bootstrap import conda_settings, toolchain
from ..bootstrap.conda_settings import INDEX_TTL
from ..bootstrap.configs import Config, host_platform
from ..bootstrap.errors import FeedstockError
from ..bootstrap.process import Command, CommandFailed, Log, network_or_disk_trouble
from .packages import Package, name_of
from .requirements import pypi_requirement

PYPI_VERSIONS = {
    # The last release whose aarch64 wheel needs no CUDA libraries.
    "pytorch": "torch==2.9.1",
    # What conda-forge itself has for linux-aarch64.
    "tensorflow": "tensorflow==2.19.1",
    "tf-keras": "tf-keras==2.19.0",
}


class MissingDependencies(FeedstockError):
    """Neither conda-forge nor PyPI supplies `specs`."""

    def __init__(self, message: str, specs: list[str]) -> None:
        super().__init__(message)
        self.specs = specs


@dataclass(frozen=True)
class Installer:
    config: Config
    channel: Path | None
    log: Log
    # Whether to write .pyc files, which only a lasting environment repays.
    compile: bool = False
    # Whether the solver may see this machine's NVIDIA GPU.
    cuda: bool = True

    def create(self, prefix: Path, specs: Sequence[str]) -> None:
        self._micromamba("create", prefix, specs)

    def add(self, prefix: Path, specs: Sequence[str]) -> None:
        self._micromamba("install", prefix, specs)

    def update(self, prefix: Path, names: Sequence[str]) -> None:
        self._micromamba("update", prefix, names)

    def add_alone(self, prefix: Path, packages: Sequence[Package]) -> None:
        """Install without dependencies. micromamba's --no-deps would still solve them."""
        listing = prefix / "explicit.txt"
        listing.write_text("\n".join(["@EXPLICIT", *(p.archive.as_uri() for p in packages)]))
        # Without a hash to go by, it would reuse an earlier build of the same name.
        with tempfile.TemporaryDirectory(dir=conda_settings.cache()) as empty:
            self._micromamba("install", prefix, ["--file", str(listing)], CONDA_PKGS_DIRS=empty)

    def missing(self, specs: Sequence[str]) -> list[str]:
        """The specs that conda-forge cannot supply beside ours and the ones before them."""
        solved = [f"python={self.config.python}"]

        def search(part: Sequence[str]) -> list[str]:
            if _solves(self.config.platform, self.channel, (*solved, *part)):
                solved.extend(part)
                return []
            half = len(part) // 2
            return search(part[:half]) + search(part[half:]) if half else list(part)

        return search(specs)

    def create_with_pypi(
        self, prefix: Path, package: Package, family: list[Package], also: Sequence[str] = ()
    ) -> list[str]:
        """Install `package`, with PyPI's wheels for what conda-forge lacks; list those."""
        needed = [*package.outside_requirements(family), *also]
        missing = self.missing(needed)
        self.create(prefix, [spec for spec in needed if spec not in missing])
        self.add_alone(prefix, package.brings(family))

        site_packages = prefix / f"lib/python{self.config.python}/site-packages"
        before = set(site_packages.glob("*.dist-info"))
        python = toolchain.environment("python", [f"python={self.config.python}"]) / "bin/python"
        if missing:
            self.add_wheels(site_packages, missing)
        # An emulator would take minutes over this. Some packages ship files for other
        # Pythons, which do not compile and are never imported.
        compile_all: Command = [python, "-m", "compileall", "-qq", "-j0", "-x", "/tests?/"]
        subprocess.run([*compile_all, site_packages.parent], capture_output=True, check=False)
        added = set(site_packages.glob("*.dist-info")) - before
        return sorted(path.name.removesuffix(".dist-info") for path in added)

    def add_wheels(self, folder: Path, specs: list[str]) -> None:
        """PyPI's, for these conda specs and this platform."""
        python = toolchain.environment("python", [f"python={self.config.python}"]) / "bin/python"
        uv = toolchain.environment("uv", toolchain.UV) / "bin" / "uv"
        command: Command = [uv, "pip", "install"]
        command += ["--python", python, "--target", folder, "--only-binary=:all:"]
        command += ["--python-platform", PLATFORMS[self.config.platform].uv_target]
        command += [PYPI_VERSIONS.get(name_of(s), pypi_requirement(s)) for s in specs]
        try:
            self.log.run("Installing wheels from PyPI", command, env=_uv_variables())
        except CommandFailed as error:
            raise MissingDependencies(str(error), specs) from None

    def _micromamba(self, verb: str, prefix: Path, arguments: Sequence[str], **more: str) -> None:
        command: Command = [toolchain.tool("micromamba"), verb, "--yes"]
        command += ["--prefix", prefix, "--platform", self.config.platform]
        command += ["--channel", self.channel.as_uri()] if self.channel else []
        command += [*conda_settings.CONDA_FORGE, "--strict-channel-priority"]
        command += ["--repodata-ttl", INDEX_TTL, *([] if self.compile else ["--no-pyc"])]
        variables = {**_variables(self.config.platform), **more}
        variables |= {} if self.cuda else {"CONDA_OVERRIDE_CUDA": ""}
        self.log.run("Installing", [*command, *arguments], variables, retry_offline=True)


def _variables(platform: str) -> dict[str, str]:
    foreign = {} if platform == host_platform() else PLATFORMS[platform].assumed_system
    return {**conda_settings.mamba_variables(), **foreign}


@functools.cache
def _solves(platform: str, channel: Path | None, specs: tuple[str, ...]) -> bool:
    command: Command = [toolchain.tool("micromamba"), "create", "--dry-run"]
    command += ["--name", "solve", "--platform", platform]
    # On a Mac, conda-forge's tf-keras needs the TensorFlow that only our channel has.
    command += ["--channel", channel.as_uri()] if channel else []
    command += [*conda_settings.CONDA_FORGE, "--repodata-ttl", INDEX_TTL, *specs]
    solve = subprocess.run(
        command, env=_variables(platform), capture_output=True, text=True, check=False
    )
    output = solve.stdout + solve.stderr
    if solve.returncode and (trouble := network_or_disk_trouble(output)):
        raise FeedstockError(
            f"Could not ask conda-forge for the tests' dependencies. {trouble} "
            "A build with --no-test does without them."
        )
    return solve.returncode == 0


def _uv_variables() -> dict[str, str]:
    """uv, because pip would apply this machine's markers; but with pip's own index."""
    variables = {"UV_CACHE_DIR": str(conda_settings.cache() / "uv"), "UV_SYSTEM_CERTS": "1"}
    ask: Command = [toolchain.tool("python"), "-m", "pip", "config", "get", "global.index-url"]
    configured = subprocess.run(ask, capture_output=True, text=True, check=False).stdout
    if index := os.environ.get("PIP_INDEX_URL") or configured.strip():
        variables["UV_DEFAULT_INDEX"] = index
    return {**variables, **os.environ}
