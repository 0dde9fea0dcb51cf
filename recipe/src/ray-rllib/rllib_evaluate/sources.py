"""From what a user names to an actor. Ray is imported only for a checkpoint."""

from __future__ import annotations

import importlib
import os
import sys
import urllib.parse
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from .actor import Actor
from .errors import PolicyError, explained

# Where and with what bytes each begins: zip, gzip, bzip2, xz, zstd, 7z, rar and tar.
_ARCHIVES = [(0, b"PK\x03\x04"), (0, b"\x1f\x8b"), (0, b"BZh"), (0, b"\xfd7zXZ")]
_ARCHIVES += [(0, b"\x28\xb5\x2f\xfd"), (0, b"7z\xbc\xaf"), (0, b"Rar!"), (257, b"ustar")]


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


def refuse_an_archive(path: Path) -> None:
    if not path.is_file():
        return
    with path.open("rb") as stream:
        start = stream.read(262)
    if any(start.startswith(mark, place) for place, mark in _ARCHIVES):
        raise PolicyError(
            f"{path} is an archive, and a checkpoint is a folder. Unpack it first, for example "
            "with `unzip` or `tar -xf`, and name the folder that comes out."
        )


def find(given: str | os.PathLike[str], best: bool = False) -> Path:
    """An exported file, or the folder of a checkpoint."""
    with explained("A path cannot be used", "Check it, and who may open it."):
        refuse_an_archive(path := local_path(given))
        if path.is_file() and path.suffix not in (".pkl", ".json"):
            return path
        if path.suffix.lower() == ".onnx" and not path.exists():
            raise PolicyError(f"There is no {path}. Name a file that rllib-export wrote.")
        from . import checkpoints

        return checkpoints.find(path, best)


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


def actor(source: Path, policy: str | None, agent: object = None, env: Any = None) -> Actor:
    """It takes the observations of `env` or, without one, raw observations."""
    if source.is_file():
        from .exported import ExportedActor

        exported = ExportedActor(source, policy)
        return exported if env is None else exported.suited_to(env)
    from . import normalizing

    bare, record = bare_actor(source, policy, agent), normalizing.kept_in(source)
    left = record if env is None else normalizing.freeze_in(env, record)
    return normalizing.scaled(bare, source, left, agent)


def bare_actor(source: Path, policy: str | None, agent: object) -> Actor:
    """Of a checkpoint. It takes what the policy was given in training, after all wrappers."""
    from . import checkpoints
    from .new_stack import NewStackActor
    from .old_stack import OldStackActor

    with explained(f"{source} cannot be opened", checkpoints.DAMAGED):
        if checkpoints.is_new_stack(source):
            return NewStackActor(source, policy, agent)
        return OldStackActor(source, policy)
