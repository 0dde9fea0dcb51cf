"""Joins guard.sh, constructor's installer and the added files into the one file."""

from __future__ import annotations

import hashlib
import itertools
import math
import re
import shlex
from pathlib import Path

from recipe.repackage.platforms import PLATFORMS

from .lock_file import Lock

GUARD = Path(__file__).with_name("guard.sh")
SIGNATURE = b"#!/bin/sh\n# A bundle made by `python -m feedstock bundle`."
# What constructor's header wants free beyond its own estimate, and room for the folders.
SPARE_KB = 51 << 10

# The check comes first, so that the shell reads no damaged line of the rest. It is one line
# that ends in a comment, and so still runs in a file whose line ends were converted.
_OPENING = (
    " To install it: sh FILE -p FOLDER\n"
    """if [ "$(tail -n +4 <"$0" | sha256sum)" != "{}  -" ]; then """
    """echo "error: this file is damaged or incomplete, or was not started as 'sh FILE'. """
    """Copy it again, in binary mode. Nothing was installed." >&2; exit 1; fi #\n"""
)


def write(lock: Lock, constructed: Path, added: Path, added_size: int, target: Path) -> int:
    """Return how many MB must be free to install it."""
    with constructed.open("rb") as file:
        header = b"".join(itertools.takewhile(lambda line: line != b"@@END_HEADER@@\n", file))
    (estimate,) = re.findall(rb'(?m)^total_installation_size_kb="(\d+)"', header)
    needs_mb = math.ceil((int(estimate) + SPARE_KB + added_size / 1024) / 1024)
    facts = {
        "contents": " ".join(lock.request.specs),
        "machine": PLATFORMS[lock.request.platform].machine,
        "needs_glibc": lock.needs_glibc,
        "needs_mb": needs_mb,
        "added_bytes": added.stat().st_size,
    }
    guard = "".join(f"{name}={shlex.quote(str(value))}\n" for name, value in facts.items())
    # Read as text, whichever line ends the checkout has.
    start = (guard + GUARD.read_text()).encode()

    digest = hashlib.sha256(start)
    with target.open("wb") as file:
        file.write(_opening("0" * 64) + start)
        for part in (constructed, added):
            with part.open("rb") as source:
                while chunk := source.read(1 << 20):
                    digest.update(chunk)
                    file.write(chunk)
        file.seek(0)
        file.write(_opening(digest.hexdigest()))
    target.chmod(target.stat().st_mode | 0o111)
    return needs_mb


def _opening(digest: str) -> bytes:
    return SIGNATURE + _OPENING.format(digest).encode()
