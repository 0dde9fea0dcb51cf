"""Adds packages to a conda channel, whose index never gives a wrong hash, whenever it stops."""

from __future__ import annotations

import os
import re
import shutil
from collections.abc import Collection
from pathlib import Path
from typing import Any

from conda_index.index import ChannelIndex

from ..bootstrap.errors import FeedstockError
from ..bootstrap.process import exclusive, remove, uninterrupted

# The folder of a channel that holds the wheels for pip and uv.
WHEELS = "wheels"
ROOM_FOR_INDEX = 20 << 20
# How the pages that conda-index writes end.
OUR_PAGE = re.compile(rb"<address>Updated: [^<]+ - Files: \d+</address>\s*</body>\s*</html>\s*\Z")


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
    nearest = next(folder for folder in (channel, *channel.parents) if folder.exists())
    if not os.access(nearest, os.W_OK):
        raise FeedstockError(
            f"{nearest} is read-only, so the packages cannot go to {channel}. "
            "Give --output-dir a folder that you may write to."
        )
    channel.mkdir(parents=True, exist_ok=True)
    if (channel / ".incoming").exists():
        with exclusive(channel / ".lock", f"adding to {channel}"):
            _recover(channel)


class _Index(ChannelIndex):  # type: ignore[misc]
    withheld: Collection[str] = ()

    def index_subdir(self, subdir: str, *arguments: Any, **options: Any) -> Any:
        repodata = super().index_subdir(subdir, *arguments, **options)
        for kind in ("packages", "packages.conda"):
            for name in [name for name in repodata[kind] if f"{subdir}/{name}" in self.withheld]:
                del repodata[kind][name]
        return repodata

    def _maybe_write(self, path: str | Path, *arguments: Any, **options: Any) -> Any:
        page = Path(path)
        if page.name == "index.html" and page.exists() and not OUR_PAGE.search(page.read_bytes()):
            return False  # The user's own.
        return super()._maybe_write(path, *arguments, **options)


def update_index(channel: str, withheld: Collection[str] = ()) -> None:
    index = _Index(channel, None, threads=1, write_bz2=True, write_zst=False)
    index.withheld = withheld
    index.index(patch_generator=None)
    index.update_channeldata()


def publish(archives: list[Path], channel: Path, platform: str) -> None:
    with exclusive(channel / ".lock", f"adding to {channel}"):
        _recover(channel)
        size = sum(archive.stat().st_size for archive in archives)
        require_space(channel, size + ROOM_FOR_INDEX)
        # On the channel's own file system, so that the renames are atomic.
        copies = channel / ".incoming" / "copying"
        try:
            copies.mkdir(parents=True)
            for archive in archives:
                with archive.open("rb") as source, (copies / archive.name).open("wb") as copy:
                    shutil.copyfileobj(source, copy)
                    copy.flush()
                    os.fsync(copy.fileno())
            # From here on, a run that is killed is completed by the next.
            copies.rename(copies.with_name(platform))
        finally:
            _recover(channel)


def _recover(channel: Path) -> None:
    """Move in what was copied whole, and drop the rest."""
    with uninterrupted():
        for copies in (channel / ".incoming").glob("*-*/"):
            served = channel / copies.name
            served.mkdir(exist_ok=True)
            names = [file.name for file in copies.iterdir()]
            # A file leaves the index before its bytes change.
            if replaced := [f"{served.name}/{n}" for n in names if (served / n).exists()]:
                update_index(str(channel), withheld=replaced)
            for name in names:
                os.replace(copies / name, served / name)
            update_index(str(channel))
        remove(channel / ".incoming")
