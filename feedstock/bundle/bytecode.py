"""Compiles the Python files that their packages leave to the installer, so that no board has to."""

from __future__ import annotations

import re
import tarfile
from collections.abc import Iterator
from pathlib import Path

from ..bootstrap import toolchain
from ..bootstrap.process import Log
from .lock_file import Lock

# By hash, because installing changes a file's time. Some packages ship files for other
# Pythons, which do not compile and are never imported.
COMPILE = """
import py_compile, sys
for line in open(sys.argv[1], encoding="utf-8").read().splitlines():
    mode = py_compile.PycInvalidationMode.CHECKED_HASH
    py_compile.compile(*line.split("\\t"), invalidation_mode=mode, quiet=2)
"""


def pack(lock: Lock, unpacked: Path, archive: Path, log: Log) -> int:
    """Write them as a tar file to unpack in the prefix. Return the bytes that they take there."""
    folder, listing = archive.with_name("bytecode"), archive.with_name("sources.txt")
    python = next((p.version for p in lock.packages if p.name == "python"), None)
    if python:
        version = ".".join(python.split(".")[:2])
        wanted = _uncompiled(lock, unpacked, version)
        lines = (f"{source}\t{folder / pyc}\t{source.name}\n" for source, pyc in wanted)
        listing.write_text("".join(lines), "utf-8")
        # Bytecode is the same on every architecture, but not in every version of Python.
        compiler = toolchain.environment("python", [f"python={version}"]) / "bin" / "python"
        log.run("Compiling Python files", [compiler, "-I", "-W", "ignore", "-c", COMPILE, listing])
    size = 0
    with tarfile.open(archive, "w:gz", compresslevel=3) as tar:
        for file in sorted(folder.rglob("*.pyc")):
            entry = tarfile.TarInfo(str(file.relative_to(folder)))
            entry.size = file.stat().st_size
            size += entry.size + 4096
            with file.open("rb") as content:
                tar.addfile(entry, content)
    return size


def _uncompiled(lock: Lock, unpacked: Path, version: str) -> Iterator[tuple[Path, Path]]:
    """Each source file, and the place of its bytecode in the prefix."""
    library, tag = Path(f"lib/python{version}"), f".cpython-{version.replace('.', '')}.pyc"
    for package in lock.packages:
        name = package.file_name.removesuffix(f".{package.archive}")
        (top,) = unpacked.glob(f"*/{name}/")
        # A noarch package has its files in the first.
        for inside, place in (("site-packages", library / "site-packages"), (library, library)):
            for source in sorted((top / inside).rglob("*.py")):
                pyc = source.parent / "__pycache__" / f"{source.stem}{tag}"
                is_test = re.search(r"/tests?/", str(source.relative_to(top)))
                if source.is_file() and not is_test and not _is_current(pyc, source):
                    yield source, place / pyc.relative_to(top / inside)


def _is_current(pyc: Path, source: Path) -> bool:
    if not pyc.exists():
        return False
    with pyc.open("rb") as file:
        header = file.read(12)
    by_hash, written = header[4] & 1, int.from_bytes(header[8:], "little")
    return bool(by_hash) or written == int(source.stat().st_mtime)
