"""Packs what --add names, the lock and a note, as a tar file to unpack in the prefix."""

from __future__ import annotations

import io
import os
import stat
import tarfile
import time
from collections.abc import Collection, Iterator
from pathlib import Path

from ..bootstrap.errors import FeedstockError
from .lock_file import Lock

FOLDER = "files"
# In the folder that guard.sh removes at its end.
BYTECODE = ".unfinished/bytecode.tar.gz"


def collect(paths: list[Path], left_out: Collection[Path]) -> dict[str, Path]:
    """Every file and folder to add, by its place in the prefix. Links are followed."""
    named: dict[str, Path] = {}
    for path in paths:
        if not path.name:
            raise FeedstockError("--add cannot take the whole disk. Name a file or a folder.")
        if named.setdefault(path.name, path) != path:
            raise FeedstockError(
                f"{named[path.name]} and {path} would both become {FOLDER}/{path.name}. "
                "Rename one, or add a folder that holds both."
            )
    skipped = {path.resolve() for path in left_out}
    return {
        place: file
        for name, path in named.items()
        for place, file in _walk(f"{FOLDER}/{name}", path, ())
        if file == path or file.resolve() not in skipped
    }


def _walk(place: str, path: Path, above: tuple[Path, ...]) -> Iterator[tuple[str, Path]]:
    if not path.exists():
        what = "is a link that leads nowhere" if path.is_symlink() else "does not exist"
        raise FeedstockError(f"--add: {path} {what}. Check that path.")
    if not (path.is_file() or path.is_dir()) or not os.access(path, os.R_OK):
        raise FeedstockError(
            f"--add: {path} is not a file or folder that can be read. Leave it out."
        )
    if path.resolve() in above:
        raise FeedstockError(f"--add: {path} is a link to a folder that holds it. Remove the link.")
    yield place, path
    if path.is_dir():
        for inner in sorted(path.iterdir()):
            yield from _walk(f"{place}/{inner.name}", inner, (*above, path.resolve()))


def pack(files: dict[str, Path], lock: Lock, archive: Path, bytecode: Path | None = None) -> int:
    """Return about how many bytes they take on a disk."""
    # GNU's format keeps a name's bytes, whatever the board's locale.
    with tarfile.open(archive, "w", format=tarfile.GNU_FORMAT) as tar:
        for name, text in (("BUNDLE.txt", _note(files, lock)), ("bundle.lock", lock.text())):
            entry, content = tarfile.TarInfo(name), os.fsencode(text)
            entry.size, entry.mtime = len(content), int(time.time())
            tar.addfile(entry, io.BytesIO(content))
        for place, path in ({BYTECODE: bytecode, **files} if bytecode else files).items():
            # Made by hand, so that it holds no user's name.
            entry, status = tarfile.TarInfo(place), path.stat()
            entry.mtime = int(status.st_mtime)
            entry.mode = 0o755 if path.is_dir() or status.st_mode & stat.S_IXUSR else 0o644
            if path.is_dir():
                entry.type = tarfile.DIRTYPE
                tar.addfile(entry)
            else:
                entry.size = status.st_size
                with path.open("rb") as source:
                    tar.addfile(entry, source)
    return archive.stat().st_size + 4096 * len(files)


def _note(files: dict[str, Path], lock: Lock) -> str:
    lines = [
        f"A bundle installed this environment: {lock.request}.",
        "Its programs are in bin/, and bundle.lock lists its packages.",
        "It works only at this path. To move it, install it again; to remove it, delete it.",
    ]
    if files:
        lines += ["", f"The files that were added to the bundle are in {FOLDER}/:"]
        lines += [f"  {place}" for place in files if place.count("/") == 1]
    return "\n".join(lines) + "\n"
