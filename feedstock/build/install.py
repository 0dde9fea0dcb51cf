"""--install: an environment that holds its own channel, and so outlives the checkout."""

from __future__ import annotations

import shlex
import sys
from dataclasses import replace

import yaml

from .. import RECIPE
from ..artifacts import channel
from ..artifacts.environments import Installer
from ..artifacts.packages import Package
from ..bootstrap.configs import Config
from ..bootstrap.install_target import Target, installed
from ..bootstrap.process import Command, Log
from . import gpu_builds

ROOM_TO_INSTALL = 3 << 30


def install(target: Target, packages: list[Package], config: Config, log: Log) -> str | None:
    """Return why the GPU goes unused, if this machine has one that does."""
    prefix = target.prefix
    target.channel.mkdir(parents=True, exist_ok=True)
    updating = installed(prefix, target.package)
    channel.require_space(prefix, 0 if updating else ROOM_TO_INSTALL)
    channel.publish([package.archive for package in packages], target.channel, config.platform)
    _remember_channels(target)
    # With this file, micromamba takes the folder for an environment and leaves the rest.
    (prefix / "conda-meta").mkdir(exist_ok=True)
    (prefix / "conda-meta" / "history").touch()

    installer = Installer(config, target.channel, log, compile=True)
    flavour = next(package for package in packages if package.name == target.package)
    board, no_gpu = gpu_builds.this_jetson(), None
    # By its bare name, since conda holds later updates to whatever was asked for.
    specs = [f"python={config.python}", flavour.name, "micromamba", "pip"]
    if updating:
        installer.update(prefix, [flavour.name])
    if target.flavour == "torch":
        # An update mends a Jetson's PyTorch, and otherwise keeps the one that is there.
        if not updating or (board and not installed(prefix, gpu_builds.ON_THE_CPU)):
            no_gpu = gpu_builds.add_with_pytorch(installer, prefix, specs, board)
    elif not updating:
        replace(installer, cuda=not board).add(prefix, specs)
        no_gpu = "conda-forge's TensorFlow has no build for a Jetson's GPU" if board else None
    # A build of an older Ray, or of another origin, is no update.
    if f"{flavour.name}-{installed(prefix, flavour.name)}" != flavour.archive.stem:
        installer.add(prefix, [flavour.spec])
    return no_gpu


def _remember_channels(target: Target) -> None:
    file = target.prefix / ".condarc"
    if not file.exists():  # After that it is the user's.
        channels = [target.channel.as_uri(), "conda-forge"]
        file.write_text(
            yaml.safe_dump({"channels": channels, "channel_priority": "strict"}, sort_keys=False)
        )


def check(target: Target, log: Log) -> None:
    command: Command = [sys.executable, RECIPE / "tests" / "isolated.py"]
    command += [target.prefix / "bin" / "python", target.prefix / "bin" / "rllib-doctor"]
    log.run("rllib-doctor", command, progress="warning|failed| +Fix: ")


def instructions(target: Target) -> str:
    prefix = shlex.quote(str(target.prefix))
    return f"""\
{target.package} is installed in {target.prefix}. To run a program with it:
  {prefix}/bin/python train.py
To put its commands on this shell's PATH (or, with conda, `conda activate {prefix}`):
  export PATH={prefix}/bin:"$PATH"
To add a package (or `conda install` once it is activated):
  {prefix}/bin/micromamba install --prefix {prefix} ray-data"""
