"""Decorates RLlib's ways to save and to open, so that a checkpoint is whole or the previous one.

RLlib's own code then writes into a draft, and reads a folder that is settled and complete.
Only local folders are covered: any other filesystem is passed on as it is.
"""

from __future__ import annotations

import contextlib
import functools
import inspect
import os
import tempfile
import uuid
from collections.abc import Callable, Collection, Iterator
from pathlib import Path
from typing import Any

from ray._distro import paths
from ray.rllib._distro.checkpoints import contents, other_python, staging
from ray.train import Checkpoint

Function = Callable[..., Any]


def checkpointable(cls: Any) -> Any:
    cls.save_to_path = _save_to_path(cls.save_to_path)
    cls.restore_from_path = opens(cls.restore_from_path, "path")
    cls.from_checkpoint = classmethod(opens(cls.from_checkpoint.__func__, "path", builds=True))
    return cls


def algorithm(cls: Any) -> Any:
    # Around Trainable's methods too, to cover what a subclass's `save_checkpoint` adds.
    cls.save, cls.restore = _save(cls), _restore(cls)
    cls.save_checkpoint = saves(cls.save_checkpoint, "checkpoint_dir")
    cls.load_checkpoint = opens(cls.load_checkpoint, "checkpoint_dir")
    cls.restore_from_path = opens(cls.restore_from_path, "path")
    cls.from_checkpoint = classmethod(opens(cls.from_checkpoint.__func__, "path", builds=True))
    return cls


def policy(cls: Any) -> Any:
    cls.export_checkpoint = saves(cls.export_checkpoint, "export_dir")
    cls.from_checkpoint = staticmethod(opens(cls.from_checkpoint, "checkpoint"))
    return cls


def conversion(function: Function) -> Function:
    return saves(function, "msgpack_checkpoint_dir")


def description(function: Function) -> Function:
    """For `get_checkpoint_info`, which also describes a checkpoint that lacks a part."""

    @functools.wraps(function)
    def describe(checkpoint: Any, filesystem: Any = None) -> Any:
        return function(_settled(checkpoint, filesystem)[0], filesystem)

    return describe


def saves(function: Function, parameter: str) -> Function:
    """`function` writes a checkpoint into the folder that it gets as `parameter`."""
    signature = inspect.signature(function)

    @functools.wraps(function)
    def save(*arguments: Any, **keywords: Any) -> Any:
        call = signature.bind(*arguments, **keywords)
        given = call.arguments[parameter]
        with _writing(_local(given)) as draft:
            call.arguments[parameter] = draft or given
            result = function(*call.args, **call.kwargs)
        return given if draft and result == draft else result

    return save


def opens(function: Function, parameter: str, builds: bool = False) -> Function:
    """`function` reads the checkpoint that it gets as `parameter`."""
    signature = inspect.signature(function)

    @functools.wraps(function)
    def open_(*arguments: Any, **keywords: Any) -> Any:
        call = signature.bind(*arguments, **keywords)
        named = {name: it for name, it in (call.arguments | keywords).items() if it is not None}
        call.arguments[parameter], folder = _settled(named.get(parameter), named.get("filesystem"))
        # Any other argument may take the place of stored code.
        as_stored = builds and named.keys() <= {"cls", parameter, "filesystem", "policy_ids"}
        with _reading(folder, named.get("policy_ids")), other_python.building(as_stored):
            return function(*call.args, **call.kwargs)

    return open_


def _save_to_path(function: Function) -> Function:
    @functools.wraps(function)
    def save_to_path(self: Any, path: Any = None, **keywords: Any) -> Any:
        if path is None:
            path = Path(tempfile.gettempdir(), str(uuid.uuid4()))
        folder = _local(path, keywords.get("filesystem"))
        state = keywords.get("state")
        with _writing(folder, lambda real: _left_out(self, state, real)) as draft:
            result = function(self, draft or path, **keywords)
        if not draft:
            return result
        return str(Path(path) if keywords.get("filesystem") else folder)

    return save_to_path


def _save(cls: Any) -> Function:
    @_overrides(cls, "save")
    def save(self: Any, checkpoint_dir: Any = None) -> Any:
        folder = _local(checkpoint_dir)
        with _writing(folder) as draft:
            result = super(cls, self).save(draft or checkpoint_dir)
        if folder and result.checkpoint.path == draft:
            is_plain = Path(checkpoint_dir).absolute() == folder
            result.checkpoint.path = str(checkpoint_dir if is_plain else folder)
        return result

    return save


def _restore(cls: Any) -> Function:
    @_overrides(cls, "restore")
    def restore(self: Any, checkpoint_path: Any) -> Any:
        if hasattr(checkpoint_path, "metrics"):  # What `save` returned.
            settled = _settled(checkpoint_path.checkpoint)[0]
            checkpoint_path = type(checkpoint_path)(settled, checkpoint_path.metrics)
        else:
            checkpoint_path = _settled(checkpoint_path)[0]
        return super(cls, self).restore(checkpoint_path)

    return restore


def _overrides(cls: Any, name: str) -> Callable[[Function], Function]:
    """Tune's checkpoints refer to each method by name, which stock Ray must be able to find."""

    def named(method: Function) -> Function:
        method.__module__, method.__qualname__ = cls.__module__, f"{cls.__qualname__}.{name}"
        method.__doc__ = getattr(cls, name).__doc__
        return method

    return named


def _local(path: Any, filesystem: Any = None) -> Path | None:
    if not path or not isinstance(path, str | os.PathLike):
        return None
    if filesystem:
        return Path(path).absolute() if filesystem.type_name == "local" else None
    text = paths.absolute(path)
    if text.startswith("file:"):
        from pyarrow import fs

        return Path(fs.FileSystem.from_uri(text)[1])
    return None if paths.is_uri(text) else Path(text)


@contextlib.contextmanager
def _writing(
    folder: Path | None, left_out: Callable[[Path], Iterator[Path]] | None = None
) -> Iterator[str | None]:
    """Yields where to write instead of `folder`, or None if there is nothing to change."""
    if folder is None or staging.is_in_a_draft(folder):
        yield None
        return
    real = folder.resolve()
    kept = set(left_out(real)) if left_out else set()
    with staging.drafting(real) as draft:
        yield str(draft)
        contents.record(draft, real, kept)
        staging.commit(draft, real, kept)


def _left_out(saved: Any, state: Any, folder: Path) -> Iterator[Path]:
    """Saving a part of the state over a checkpoint leaves its other parts as they are."""
    if not isinstance(state, dict):
        return
    for name, part in saved.get_checkpointable_components():
        if name in state and hasattr(part, "get_checkpointable_components"):
            yield from _left_out(part, state[name], folder / name)
        else:
            yield folder / name


def _settled(given: Any, filesystem: Any = None) -> tuple[Any, Path | None]:
    """What to open instead of `given`, and its folder if that is local."""
    is_object = isinstance(given, Checkpoint)
    local = _local(given.path, given.filesystem) if is_object else _local(given, filesystem)
    if local is None:
        return given, None
    folder = staging.settled(local)
    if is_object:
        return given if str(folder) == given.path else type(given).from_directory(folder), folder
    return str(folder), folder


@contextlib.contextmanager
def _reading(folder: Path | None, policy_ids: Collection[str] | None) -> Iterator[None]:
    if folder:
        contents.require_whole(folder, policy_ids)
    try:
        yield
    except Exception as error:
        theirs, ours = folder and contents.python_of(folder), other_python.THIS_PYTHON
        if theirs and not theirs.startswith(f"{ours}."):
            note = (
                f"Python {theirs} wrote this checkpoint. This is {ours}, so try it with {theirs}."
            )
            if note not in getattr(error, "__notes__", ()):
                error.add_note(note)
        raise
