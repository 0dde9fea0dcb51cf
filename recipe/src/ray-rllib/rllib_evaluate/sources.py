"""From what a user names to an actor. Ray is imported only for a checkpoint."""

from __future__ import annotations

import importlib
import os
import sys
import urllib.parse
from collections.abc import Iterable
from pathlib import Path

from .actor import Actor
from .errors import PolicyError, explained


def local_path(given: str | os.PathLike[str]) -> Path:
    text = os.fspath(given)
    if text.startswith("file:/"):
        address = urllib.parse.urlsplit(text, allow_fragments=False)
        if address.netloc in ("", "localhost"):
            return Path(urllib.parse.unquote(address.path)).resolve()
    if "://" in text:
        raise PolicyError(
            "Only a path, or an address that starts with file:///, can be used. Copy the files "
            "to this machine first."
        )
    return Path(text).expanduser().resolve()


def find(given: str | os.PathLike[str]) -> Path:
    """An exported file, or the folder of a checkpoint."""
    with explained("A path cannot be used", "Check it, and who may open it."):
        path = local_path(given)
        if path.is_file() and path.suffix not in (".pkl", ".json"):
            return path
        if path.suffix.lower() == ".onnx" and not path.exists():
            raise PolicyError(f"There is no {path}. Name a file that rllib-export wrote.")
        from . import checkpoints

        return checkpoints.find(path)


def import_all(modules: Iterable[str]) -> None:
    for module in [modules] if isinstance(modules, str) else modules:
        is_file = module.endswith(".py")
        if is_file:
            path = local_path(module)
            if not path.is_file():
                raise PolicyError(
                    f"There is no file {module} to import. Check the path after --import."
                )
            sys.path.insert(0, str(path.parent))
        with explained(f"Importing {module} failed", "Mend that, and try again."):
            importlib.import_module(path.stem if is_file else module)


def actor(source: Path, policy: str | None, agent: object = None) -> Actor:
    if source.is_file():
        from .exported import ExportedActor

        return ExportedActor(source, policy)
    from . import checkpoints
    from .new_stack import NewStackActor
    from .old_stack import OldStackActor

    with explained(f"{source} cannot be opened", checkpoints.DAMAGED):
        if checkpoints.is_new_stack(source):
            return NewStackActor(source, policy, agent)
        return OldStackActor(source, policy)
