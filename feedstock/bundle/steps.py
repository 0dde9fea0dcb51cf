"""One bundle from start to end."""

from __future__ import annotations

import argparse
import logging
import shlex
import time
from dataclasses import replace
from pathlib import Path

from ..artifacts.packages import name_of
from ..bootstrap import conda_settings
from ..bootstrap.errors import FeedstockError
from ..bootstrap.process import Log, exclusive, remove
from . import added_files, bytecode, installer, lock_file, own_packages, request
from .construct import construct, packages_size
from .fetch import fetch
from .lock_file import Lock
from .outputs import Outputs
from .solve import solve


def bundle(options: argparse.Namespace) -> None:
    logging.disable(logging.INFO)  # Rendering the recipe makes conda-index talkative.
    lock = lock_file.read(options.lock) if options.lock else None
    wanted = request.from_options(options, lock.request if lock else None)
    if lock and not _same(wanted, lock.request):
        raise FeedstockError(
            f"{options.lock} holds {lock.request}, but this command asks for {wanted}. "
            "Drop what differs, or drop --lock to choose a new set."
        )
    outputs = Outputs(
        options.output or Path.cwd() / f"{name_of(wanted.specs[0])}-{wanted.platform}.sh"
    )
    outputs.check()
    if options.channel.is_file():
        raise FeedstockError(f"{options.channel} is a file. Give --channel a folder.")
    files = added_files.collect(options.add, left_out=outputs.files)

    log = Log(conda_settings.cache() / "logs" / f"bundle-{time.strftime('%Y%m%d-%H%M%S')}.log")
    log.note(f"Bundling {wanted}. Full log: {log.path}")
    if not lock:
        own_packages.provide(wanted, options.channel, options.no_test, log)
    log.progress.total = 3 if lock else 4
    work = conda_settings.cache() / "bundling"
    with exclusive(conda_settings.cache() / "bundle.lock", "bundling"):
        remove(work)
        work.mkdir()
        try:
            if not lock:
                log.step("Choosing the packages")
                with log.progress.ticking():
                    lock = solve(wanted, options.channel, work, options.jetson is not None)
            needs_mb = _make(lock, options.channel, files, outputs, work, log)
        finally:
            remove(work)
    print(_summary(lock, outputs, needs_mb))


def _same(one: request.Request, other: request.Request) -> bool:
    return replace(one, specs=sorted(one.specs)) == replace(other, specs=sorted(other.specs))


def _make(
    lock: Lock, channel: Path, files: dict[str, Path], outputs: Outputs, work: Path, log: Log
) -> int:
    log.step("Fetching the packages, and checking their hashes")
    archives = fetch([*lock.packages, lock.micromamba], channel, log)
    log.step("Running constructor")
    constructed = construct(lock, archives, work, log)
    log.step(f"Writing {outputs.installer}")
    compiled_size = bytecode.pack(lock, work / "unpacked", work / "bytecode.tar.gz", log)
    with log.progress.ticking():
        added_size = added_files.pack(files, lock, work / "added.tar", work / "bytecode.tar.gz")
        needs_mb = installer.megabytes_needed(packages_size(work), added_size + compiled_size)
        with outputs.draft() as draft:
            installer.write(lock, constructed, work / "added.tar", needs_mb, draft.installer)
            draft.write_checksum()
            draft.lock.write_text(lock.text())
    return needs_mb


def _summary(lock: Lock, outputs: Outputs, needs_mb: int) -> str:
    return f"""
Installer  {outputs.installer} ({outputs.installer.stat().st_size >> 20} MB)
Checksum   {outputs.checksum}
Lock       {outputs.lock}

Copy the installer to a {lock.request.platform} machine that has glibc {lock.needs_glibc} or newer \
and {needs_mb} MB free, and run:
  sh {shlex.quote(outputs.installer.name)} -p FOLDER"""
