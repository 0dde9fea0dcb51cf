"""Replaces the files of a checkpoint all at once, as far as a reader can tell.

A save writes a draft, syncs it, and commits it with one rename. If the folder is new, the draft
becomes the folder. Otherwise it becomes COMMITTED inside it, and its files then move into place.
Whoever finds COMMITTED, a reader or the next save, finishes that move first. So the folder itself
is never renamed, and may be the working directory or a mount point, and no hard link is needed.
"""

from __future__ import annotations

import atexit
import contextlib
import errno
import fcntl
import json
import os
import shutil
import tempfile
import threading
import uuid
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path

from ray._distro import durable
from ray.rllib._distro.checkpoints import contents

COMMITTED = ".rllib-committed"
_DRAFT = ".rllib-draft-"
_STALE = ".rllib-stale.json"

_turns: set[tuple[int, int, int]] = set()


def is_in_a_draft(path: Path) -> bool:
    """True for a part of a larger save, in whichever process it is written."""
    return any(name.startswith(_DRAFT) for name in path.parts)


@contextlib.contextmanager
def drafting(folder: Path) -> Iterator[Path]:
    """Yields an empty folder on the same disk as `folder`, and removes what is left of it."""
    _finish_around(folder)
    folder.parent.mkdir(parents=True, exist_ok=True)
    for place in (folder, folder.parent):
        for abandoned in place.glob(f"{_draft_prefix(folder)}*"):
            with contextlib.suppress(OSError), _locked(abandoned, fcntl.LOCK_NB):
                shutil.rmtree(abandoned)
    draft = (folder if folder.exists() else folder.parent) / _draft_name(folder)
    draft.mkdir()
    try:
        # The lock tells other saves that this draft is not abandoned.
        with _turn(draft):
            yield draft
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def commit(draft: Path, folder: Path, kept: Iterable[Path] = ()) -> None:
    """Of the earlier checkpoint, only the parts in `kept` stay."""
    if not folder.exists():
        durable.sync_tree(draft)
        draft.rename(folder)
    else:
        with _turn(folder):
            _finish(folder)
            _require_leave_to_replace(draft, folder)
            if stale := contents.stale(folder, draft, set(kept)):
                (draft / _STALE).write_text(json.dumps(sorted(map(str, stale))))
            durable.sync_tree(draft)
            draft.rename(folder / COMMITTED)
            _finish(folder)
    # The folder, and those that hold it, may be new.
    for path in (folder, *folder.parents):
        if os.path.ismount(path):
            break
        with contextlib.suppress(PermissionError):
            durable.sync(path.parent)


def settled(folder: Path) -> Path:
    """Where to read the checkpoint in `folder`, after a save that may have been cut."""
    try:
        _finish_around(folder)
    except OSError:
        # The disk is read-only or full, so the move is finished among links to its files.
        real = folder.resolve()
        top = next((path for path in reversed(real.parents) if _is_unfinished(path)), real)
        links = Path(tempfile.mkdtemp(prefix="rllib-checkpoint-"))
        atexit.register(shutil.rmtree, links, ignore_errors=True)
        _link_tree(top, links)
        folder = links / real.relative_to(top)
        _finish_around(folder)
    return folder


def _draft_prefix(folder: Path) -> str:
    return f"{_DRAFT}{zlib.crc32(os.fsencode(folder.name)):08x}-"


def _draft_name(folder: Path) -> str:
    return _draft_prefix(folder) + uuid.uuid4().hex[:8]


def _is_unfinished(folder: Path) -> bool:
    return os.path.isdir(folder / COMMITTED)


def _finish_around(folder: Path) -> None:
    """`folder` may be a part of a checkpoint, and a part of it may have been saved alone."""
    for path in reversed(folder.resolve().parents):
        _finish(path)
    _finish_with_parts(folder)


def _finish_with_parts(folder: Path) -> None:
    _finish(folder)
    for part in contents.parts_in(folder):
        if not part.name.startswith(_DRAFT):
            _finish_with_parts(part)


def _finish(folder: Path) -> None:
    """It may be cut at any point, and run again."""
    if not _is_unfinished(folder):
        return
    committed = folder / COMMITTED
    with _turn(folder):
        if not _is_unfinished(folder):  # The save was still running.
            return
        durable.sync(folder)
        if (committed / _STALE).exists():
            _remove(folder, json.loads((committed / _STALE).read_text()))
            (committed / _STALE).unlink()
            durable.sync(committed)
        _move_into(committed, folder)
        shutil.rmtree(committed)
        durable.sync(folder)


def _remove(folder: Path, names: list[str]) -> None:
    holders = set[Path]()
    for name in filter(contents.stays_inside, names):
        with contextlib.suppress(FileNotFoundError, NotADirectoryError):
            (folder / name).unlink()
        holders.update(folder / holder for holder in Path(name).parents)
    for holder in sorted(holders, reverse=True):
        if not holder.is_dir():
            continue
        if holder == folder or holder.is_symlink() or any(holder.iterdir()):
            durable.sync(holder)
        else:
            holder.rmdir()


def _move_into(source: Path, target: Path) -> None:
    for new in sorted(source.iterdir()):
        old = target / new.name
        if _is_real_folder(new) and old.is_dir():
            _move_into(new, old)
            continue
        try:
            new.replace(old)
        except OSError as error:
            if error.errno != errno.EXDEV:
                raise
            _copy_to_another_disk(new, old)
    durable.sync(target)


def _copy_to_another_disk(new: Path, old: Path) -> None:
    """The original stays until every file is in place."""
    if new.is_dir():
        old.mkdir()
        _move_into(new, old)
    else:
        shutil.copyfile(new, old)
        durable.sync(old)


def _require_leave_to_replace(draft: Path, folder: Path) -> None:
    """Fails before the commit where writing in place would fail, and keeps the permissions."""
    for new in draft.iterdir():
        old = folder / new.name
        if not old.exists():
            continue
        if old.is_dir() != new.is_dir():
            raise FileExistsError(errno.EEXIST, "This is in the way of the checkpoint", str(old))
        if not os.access(old, os.W_OK):
            raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), str(old))
        if _is_real_folder(new):
            _require_leave_to_replace(new, old)
        elif not new.is_symlink() and old.stat().st_mode != new.stat().st_mode:
            shutil.copymode(old, new)


def _is_real_folder(path: Path) -> bool:
    return path.is_dir() and not path.is_symlink()


def _link_tree(source: Path, target: Path) -> None:
    for path in source.iterdir():
        if contents.is_part(path) or (_is_real_folder(path) and os.access(path, os.R_OK)):
            (target / path.name).mkdir()
            _link_tree(path, target / path.name)
        else:
            (target / path.name).symlink_to(path)


@contextlib.contextmanager
def _turn(folder: Path) -> Iterator[None]:
    """Locks a folder. A signal handler that saves must not wait for its own thread."""
    status = folder.stat()
    turn = threading.get_ident(), status.st_dev, status.st_ino
    if turn in _turns:
        yield
        return
    _turns.add(turn)
    try:
        with _locked(folder):
            yield
    finally:
        _turns.remove(turn)


@contextlib.contextmanager
def _locked(folder: Path, options: int = 0) -> Iterator[None]:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | options)
        except OSError as error:
            # Some filesystems of clusters have no locks, and saves must work there too.
            if isinstance(error, BlockingIOError):
                raise
        yield
    finally:
        # A forked child would hold the lock on.
        with contextlib.suppress(OSError):
            fcntl.flock(descriptor, fcntl.LOCK_UN)
        os.close(descriptor)
