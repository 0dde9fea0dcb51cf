"""Joins guard.sh, constructor's installer and the added files into the one file."""

from __future__ import annotations

import hashlib
import math
import re
import shlex
from pathlib import Path

from recipe.repackage.platforms import PLATFORMS

from .lock_file import Lock

GUARD = Path(__file__).with_name("guard.sh")
SIGNATURE = b"#!/bin/sh\n# A bundle made by `python -m feedstock bundle`."
# Installing also copies the files into which it writes the prefix.
GROWTH = 1.25
# For micromamba, and above the 50 MB without which constructor's script stops.
SPARE_MB = 70
CHUNK = 1 << 20

# The check comes first, so that the shell reads no damaged line of the rest. It is one line
# that ends in a comment, and so still runs in a file whose line ends were converted.
_OPENING = (
    " To install it: sh FILE -p FOLDER\n"
    """if [ "$(tail -n +4 <"$0" | sha256sum)" != "{}  -" ]; then """
    """echo "error: this file is damaged or incomplete, or was not started as 'sh FILE'. """
    """Copy it again, in binary mode. Nothing was installed." >&2; exit 1; fi #\n"""
)


def megabytes_needed(packages_size: int, added_size: int) -> int:
    """While it installs, the disk holds each package both packed and unpacked."""
    return math.ceil((packages_size * GROWTH + added_size) / (1 << 20)) + SPARE_MB


def write(lock: Lock, constructed: Path, added: Path, needs_mb: int, target: Path) -> None:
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

    with constructed.open("rb") as packages, added.open("rb") as files, target.open("wb") as file:
        # Its estimate counts each link as a whole file, and so would refuse disks that suffice.
        start += re.sub(
            rb'(total_installation_size_kb=)"\d+"', rb"\g<1>0", packages.read(CHUNK), count=1
        )
        digest = hashlib.sha256(start)
        file.write(_opening("0" * 64) + start)
        for source in (packages, files):
            while chunk := source.read(CHUNK):
                digest.update(chunk)
                file.write(chunk)
        file.seek(0)
        file.write(_opening(digest.hexdigest()))
    target.chmod(target.stat().st_mode | 0o111)


def _opening(digest: str) -> bytes:
    return SIGNATURE + _OPENING.format(digest).encode()
