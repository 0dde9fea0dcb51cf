"""Writes that outlast a power cut.

A file's bytes are on the disk once the file is synced, and its name once its folder is.
"""

from __future__ import annotations

import contextlib
import errno
import fcntl
import os
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import IO

# What a filesystem answers that has no such call, such as a network share.
_UNSUPPORTED = {errno.EINVAL, errno.ENOTSUP, errno.ENOTTY}


def sync(path: str | Path) -> None:
    """Returns when a file's bytes, or a folder's names, are on the disk."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        # On macOS, fsync() leaves the data in the drive's own cache.
        if hasattr(fcntl, "F_FULLFSYNC"):
            with _where_supported():
                fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
                return
        with _where_supported():
            os.fsync(descriptor)
    finally:
        os.close(descriptor)


def sync_tree(folder: str | Path) -> None:
    """Syncs a folder and all that it holds, but not its own name in its parent."""
    for path in Path(folder).iterdir():
        if path.is_symlink():
            continue
        if path.is_dir():
            sync_tree(path)
        elif path.is_file():
            sync(path)
    sync(folder)


def make_folder(folder: str | Path) -> None:
    """Makes a folder and its missing parents, with their names on the disk."""
    folder = Path(folder).absolute()
    if not folder.is_dir():
        make_folder(folder.parent)
        folder.mkdir(exist_ok=True)
        sync(folder.parent)


@contextlib.contextmanager
def replacing(path: str | Path) -> Iterator[IO[bytes]]:
    """Yields a file to write. At every moment, `path` holds all of it or what it held before."""
    path = Path(path)
    draft = path.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        with draft.open("xb") as file:
            yield file
        sync(draft)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
    sync(path.parent)


@contextlib.contextmanager
def _where_supported() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno not in _UNSUPPORTED:
            raise
