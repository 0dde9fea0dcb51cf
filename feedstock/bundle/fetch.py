"""Gathers a lock's packages, each checked against its hash."""

from __future__ import annotations

import hashlib
import shutil
from pathlib import Path

from conda import CondaError
from conda.base.context import reset_context
from conda.exceptions import ChecksumMismatchError, CondaHTTPError
from conda.gateways.connection.download import download
from conda.models.channel import Channel
from requests import RequestException

from ..bootstrap import conda_settings
from ..bootstrap.errors import FeedstockError
from ..bootstrap.process import NO_NETWORK, Log
from .lock_file import CONDA_FORGE, LOCAL, Locked

NEW_SET = "drop --lock to choose a new set"


def sha256(file: Path) -> str:
    with file.open("rb") as content:
        return hashlib.file_digest(content, "sha256").hexdigest()


def fetch(packages: list[Locked], channel: Path, log: Log) -> dict[Locked, Path]:
    reset_context()  # Reads the user's mirrors and proxies.
    archives = {}
    with log.progress.ticking():
        for count, package in enumerate(packages, 1):
            own = package.channel == LOCAL
            archives[package] = _from_channel(package, channel) if own else _downloaded(package)
            if count % 25 == 0:
                log.part(f"{count} of {len(packages)}")
    return archives


def _from_channel(package: Locked, channel: Path) -> Path:
    file = channel / package.subdir / package.file_name
    if not file.is_file():
        raise FeedstockError(
            f"{package.file_name} is not in {channel}. Give --channel the folder that the lock "
            f"was made from, or {NEW_SET}."
        )
    if sha256(file) != package.sha256:
        raise FeedstockError(
            f"{file} does not have the expected sha256, so it is damaged or was built anew. "
            f"Restore it from a copy, or build it again and {NEW_SET}."
        )
    return file


def _downloaded(package: Locked) -> Path:
    file = conda_settings.cache() / "pkgs" / "bundle" / package.sha256 / package.file_name
    if file.exists() and sha256(file) == package.sha256:
        return file
    shutil.rmtree(file.parent, ignore_errors=True)
    file.parent.mkdir(parents=True)
    # By its address, so that a package which has left the index is still found.
    folder = Channel(f"{CONDA_FORGE}/{package.subdir}").url(with_credentials=True)
    try:
        download(f"{folder}/{package.file_name}", str(file), sha256=package.sha256)
    except (CondaError, RequestException) as error:
        # Their own messages hold the address, with any password.
        raise FeedstockError(f"Could not fetch {package.file_name}. {_cause(error)}") from None
    return file


def _cause(error: Exception) -> str:
    if isinstance(error, ChecksumMismatchError):
        return f"It does not have the expected sha256. Check your conda mirror, or {NEW_SET}."
    if isinstance(error, CondaHTTPError):
        status = error.dump_map()["status_code"]
        if status in (404, 410):
            return f"conda-forge no longer has it. Use a mirror that does, or {NEW_SET}."
        if status in (401, 403):
            return f"The server refused (HTTP {status}). Check the mirror in ~/.condarc."
    return "The disk is full. Free some space." if "space" in str(error) else NO_NETWORK
