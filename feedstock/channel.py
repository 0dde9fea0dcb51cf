"""Adds packages to a conda channel, so that it never holds a partial one."""

from __future__ import annotations

import errno
import os
import shutil
from pathlib import Path

from conda_index.api import update_index

from .errors import FeedstockError
from .process import exclusive, uninterrupted

ROOM_FOR_INDEX = 20 << 20


def require_space(folder: Path, needed: int) -> None:
    free = shutil.disk_usage(folder).free
    if free < needed:
        raise FeedstockError(
            f"{folder} has {free >> 20} MB free, and this needs {needed >> 20} MB. Free "
            "some space, or use another disk through --output-dir or RAY_FEEDSTOCK_CACHE."
        )


def prepare(channel: Path) -> None:
    if channel.exists() and not channel.is_dir():
        raise FeedstockError(f"{channel} is a file. Give --output-dir a folder.")
    channel.mkdir(parents=True, exist_ok=True)
    if not os.access(channel, os.W_OK):
        raise OSError(errno.EACCES, os.strerror(errno.EACCES), str(channel))


def publish(archives: list[Path], channel: Path, platform: str) -> None:
    with exclusive(channel / ".lock", f"adding to {channel}"):
        # On the channel's own file system, so that the renames below are atomic.
        incoming = channel / ".incoming"
        shutil.rmtree(incoming, ignore_errors=True)
        size = sum(archive.stat().st_size for archive in archives)
        require_space(channel, size + ROOM_FOR_INDEX)
        try:
            incoming.mkdir()
            for archive in archives:
                with archive.open("rb") as source, (incoming / archive.name).open("wb") as copy:
                    shutil.copyfileobj(source, copy)
                    copy.flush()
                    os.fsync(copy.fileno())
            with uninterrupted():
                (channel / platform).mkdir(exist_ok=True)
                for archive in archives:
                    os.replace(incoming / archive.name, channel / platform / archive.name)
                update_index(str(channel), threads=1)
        finally:
            shutil.rmtree(incoming, ignore_errors=True)
