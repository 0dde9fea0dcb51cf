"""Makes a file or a folder on first use, however many processes ask for it at once."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path

from .process import exclusive, remove


def made_once(path: Path, make: Callable[[Path], object], done: Path | None = None) -> Path:
    """The file `done` says that `make` finished. What a stopped one left is removed first."""
    done = done or path.with_name(f"{path.name}.done")
    if not done.exists():
        with exclusive(path.with_name(f"{path.name}.lock"), f"making {path.name}"):
            if not done.exists():
                if path.is_dir():
                    remove(path)
                make(path)
                done.touch()
    return path
