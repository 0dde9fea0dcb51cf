"""Has conda's constructor pack exactly a lock's packages, and tells it no local address."""

from __future__ import annotations

import json
from pathlib import Path

from conda.base.constants import DEFAULT_CHANNEL_ALIAS
from conda_package_handling.api import extract

from ..artifacts import channel
from ..bootstrap import conda_settings, toolchain
from ..bootstrap.process import Command, Log
from .lock_file import CONDA_FORGE, LOCAL, Lock, Locked

# What the installed environment records, in place of the user's mirror and folder.
ADDRESSES = {CONDA_FORGE: f"{DEFAULT_CHANNEL_ALIAS}/{CONDA_FORGE}", LOCAL: "file:///ray-channel"}


def construct(lock: Lock, archives: dict[Locked, Path], work: Path, log: Log) -> Path:
    """Return constructor's own installer."""
    tools = toolchain.environment("constructor", toolchain.CONSTRUCTOR)
    with log.progress.ticking():
        staged = _stage(lock, archives, work)
        # From its archive, since installing micromamba writes this machine's path into it.
        extract(str(archives[lock.micromamba]), str(work / "micromamba"))
    settings = {
        "name": "bundle",
        "version": "1",
        "installer_type": "sh",
        "installer_filename": "constructed.sh",
        "environment": "./records",
        "channels_remap": [{"src": url, "dest": ADDRESSES[name]} for name, url in staged.items()],
        "user_requested_specs": lock.request.specs,
        "initialize_conda": False,
        "register_envs": False,
    }
    (work / "construct.yaml").write_text(json.dumps(settings, indent=2))
    # Relative paths, because this command line goes into conda-meta/history.
    command: Command = [tools / "bin" / "constructor", ".", "--cache-dir", "unpacked"]
    command += ["--platform", lock.request.platform, "--conda-exe", "micromamba/bin/micromamba"]
    variables = {**conda_settings.variables(), "CONDA_PKGS_DIRS": str(work / "indexes")}
    variables["CONDA_EXE"] = str(tools / "bin" / "conda")  # Required for another platform.
    log.run("constructor", command, env=variables, cwd=work)
    return work / "constructed.sh"


def packages_size(work: Path) -> int:
    """The bytes that the packages take, packed and unpacked, in blocks of 4 KB."""
    return sum(path.lstat().st_size // 4096 + 1 for path in (work / "unpacked").rglob("*")) * 4096


def _stage(lock: Lock, archives: dict[Locked, Path], work: Path) -> dict[str, str]:
    """Make channels of the packages, and the records of an environment that has them all.

    From an environment, constructor solves nothing. Return each channel's address.
    """
    folders = {package.channel: work / "staged" / package.channel for package in lock.packages}
    for package in lock.packages:
        link = folders[package.channel] / package.subdir / package.file_name
        link.parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(archives[package])
    records = work / "records" / "conda-meta"
    records.mkdir(parents=True)
    for folder in folders.values():
        (folder / lock.request.platform).mkdir(exist_ok=True)
        channel.update_index(str(folder))
        for index in folder.glob("*/repodata.json"):
            listed = json.loads(index.read_bytes())
            for file, record in (listed["packages"] | listed["packages.conda"]).items():
                place = {"fn": file, "url": f"{index.parent.as_uri()}/{file}"}
                place |= {"channel": index.parent.as_uri(), "subdir": index.parent.name}
                name = "{name}-{version}-{build}.json".format(**record)
                (records / name).write_text(json.dumps(record | place))
    return {name: folder.as_uri() for name, folder in folders.items()}
