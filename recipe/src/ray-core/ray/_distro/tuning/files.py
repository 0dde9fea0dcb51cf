"""Puts Tune's files and folders on local storage whole, and takes them away whole."""

from __future__ import annotations

import contextlib
import errno
import os
import shutil
import uuid
from collections.abc import Iterator
from contextvars import ContextVar
from pathlib import Path
from typing import IO, Any

from ray._distro import durable

_DRAFTS = f".{'[0-9a-f]' * 32}.tmp"
_postponed: ContextVar[set[Path] | None] = ContextVar("postponed", default=None)


def is_local(filesystem: Any) -> bool:
    return bool(filesystem.type_name == "local")


def open_to_write(filesystem: Any, path: str) -> contextlib.AbstractContextManager[IO[bytes]]:
    if not is_local(filesystem):
        return filesystem.open_output_stream(path)  # type: ignore[no-any-return]
    sync_names(Path(path).parent)
    return durable.replacing(path)


def sync_names(folder: Path) -> None:
    """Arrow may just have made the folder and its parents, and it syncs nothing."""
    for parent in folder.absolute().parents:
        if os.access(parent, os.R_OK | os.W_OK):
            durable.sync(parent)


def write(path: Path, content: bytes) -> None:
    durable.make_folder(path.parent)
    with durable.replacing(path) as file:
        file.write(content)


def copy(source: Path, target: Path) -> None:
    with source.open("rb") as original, durable.replacing(target) as file:
        shutil.copyfileobj(original, file)


@contextlib.contextmanager
def new_folder(filesystem: Any, path: str) -> Iterator[str]:
    """Yields a folder to fill. It gets its name only when all of it is on the disk."""
    if not is_local(filesystem):
        filesystem.create_dir(path)
        yield path
        return
    folder = Path(path)
    draft = _draft_beside(folder)
    durable.make_folder(folder.parent)
    draft.mkdir()
    try:
        yield str(draft)
        durable.sync_tree(draft)
        _move(draft, folder)
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def _move(source: Path, target: Path) -> None:
    """Adds to a folder that is there, as each worker of Ray Train brings its own files."""
    try:
        source.replace(target)
    except OSError as error:
        if error.errno not in (errno.ENOTEMPTY, errno.EEXIST):
            raise
        for part in list(source.iterdir()):
            _move(part, target / part.name)
    durable.sync(target.parent)


def remove_folder(folder: Path) -> None:
    """The name goes first, so that half a folder is never found under it."""
    if folder.exists():
        draft = folder.replace(_draft_beside(folder))
        durable.sync(folder.parent)
        shutil.rmtree(draft, ignore_errors=True)


def remove_drafts(experiment: Path) -> None:
    """Those that a killed process left, also in the trials' folders."""
    for draft in [*experiment.glob(f"*/{_DRAFTS}"), *experiment.glob(_DRAFTS)]:
        if draft.is_dir():
            shutil.rmtree(draft)
        else:
            draft.unlink()


def _draft_beside(path: Path) -> Path:
    return path.with_name(f".{uuid.uuid4().hex}.tmp")


@contextlib.contextmanager
def postponing_removals(into: set[Path]) -> Iterator[None]:
    """The checkpoints that `num_to_keep` evicts meanwhile are only listed."""
    token = _postponed.set(into)
    try:
        yield
    finally:
        _postponed.reset(token)


def postpones_removal(path: str) -> bool:
    listed = _postponed.get()
    if listed is not None:
        listed.add(Path(path))
    return listed is not None
