"""What a path that a user gives means."""

from __future__ import annotations

import os
import re
from pathlib import Path


def is_uri(path: str) -> bool:
    return re.match(r"[A-Za-z][A-Za-z0-9+.-]*:/", path) is not None


def absolute(path: str | os.PathLike[str]) -> str:
    """For pyarrow, which takes a URI, an absolute path or `~/path`, but no relative path."""
    text = os.fspath(path)
    if not text or is_uri(text) or os.path.isabs(text):
        return text
    return str(Path(os.path.expanduser(text)).absolute())
