"""Stops a save at every file operation in turn, by a kill, a full disk or a power cut.

The process that saves must start with the variables of `preloading()`. There:

    for returned in failing_disk.stops(folder, save, KILL):    # or FULL
        ...  # `folder` is as the stopped save left it
    for returned in failing_disk.power_cuts(folder, save):
        ...

Each trial starts from what `folder` held at first. `returned` says that `save()` came back
without an error, so the new state must be there. `save` runs in a forked child.
"""

import contextlib
import io
import os
import random
import shutil
import signal
import struct
import subprocess
import sys
import traceback
from pathlib import Path

import pytest

OFF, RECORD, KILL, FULL = range(4)
_PLAN = struct.Struct("iii4096s")


def preloading(folder):
    """Compiles the stand-in into `folder`. Returns the variables that load it."""
    if sys.platform != "linux" or not shutil.which("cc"):
        pytest.skip("the failing disk needs Linux and a C compiler")
    library, plan = folder / "failing_disk.so", folder / "failing_disk.plan"
    source = Path(__file__).parents[1] / "fakes/failing_disk.c"
    subprocess.run(["cc", "-shared", "-fPIC", "-o", library, source, "-ldl"], check=True)
    plan.write_bytes(bytes(_PLAN.size))
    return {"LD_PRELOAD": str(library), "FAILING_DISK": str(plan)}


@contextlib.contextmanager
def failing(folder, fault, stop_at=0):
    """Applies to all processes, Ray's too. Yields a function that counts the operations so far."""
    with open(os.environ["FAILING_DISK"], "r+b", buffering=0) as plan:
        os.pwrite(plan.fileno(), _PLAN.pack(fault, stop_at, 0, bytes(Path(folder).resolve())), 0)
        try:
            yield lambda: _PLAN.unpack(os.pread(plan.fileno(), _PLAN.size, 0))[2]
        finally:
            os.pwrite(plan.fileno(), struct.pack("i", OFF), 0)


def stops(folder, save, fault, every=1):
    """The last trial is the one that nothing stopped."""
    before = snapshot(folder)
    for stop_at in range(1, sys.maxsize, every):
        put_back(folder, before)
        with failing(folder, fault, stop_at) as count:
            status = _in_a_child(save, quiet=fault == FULL)
            finished = count() < stop_at
        assert stop_at > 1 or not finished, "the save did nothing in this folder"
        expected = {0} if finished else {0, 1} if fault == FULL else {-signal.SIGKILL}
        assert status in expected, f"status {status} at operation {stop_at}"
        yield status == 0
        if finished:
            return


def operations(folder, save):
    """Runs `save`. Returns (kind, path, offset, data) for each; a rename's data is its source."""
    journal = Path(os.environ["FAILING_DISK"] + ".journal")
    journal.write_bytes(b"")
    with failing(folder, RECORD):
        assert _in_a_child(save) == 0
    found, stream = [], io.BytesIO(journal.read_bytes())
    while head := stream.readline():
        kind, offset, size, path = head[:-1].decode().split(" ", 3)
        found.append((kind, Path(os.path.normpath(path)), int(offset), stream.read(int(size))))
    return found


def power_cuts(folder, save, mixes=1, every=1):
    """After each operation, what was not synced is lost: all of it, only the files' bytes,
    or those and a random choice of the changes to folders, `mixes` times. Equal outcomes
    are yielded once."""
    disk, seen, chance = _Disk(Path(folder).resolve()), [], random.Random(0)
    done = operations(folder, save)
    for number, operation in enumerate(done, 1):
        disk.apply(*operation)
        returned = number == len(done)
        if number % every and not returned:
            continue
        for share in [0, 1] + [0.5] * mixes:
            left = disk.after_a_cut(lambda share=share: chance.random() < share)
            if (left, returned) not in seen:
                seen.append((left, returned))
                put_back(folder, left)
                yield returned


def snapshot(path):
    """A file as its bytes, and a folder as a dict."""
    path = Path(path)
    return {p.name: snapshot(p) for p in path.iterdir()} if path.is_dir() else path.read_bytes()


def put_back(folder, held):
    for path in Path(folder).iterdir():
        shutil.rmtree(path) if path.is_dir() else path.unlink()
    for name, part in held.items():
        if isinstance(part, dict):
            Path(folder, name).mkdir()
            put_back(Path(folder, name), part)
        else:
            Path(folder, name).write_bytes(part)


def _in_a_child(save, quiet=False):
    if child := os.fork():
        return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    try:
        save()
    except BaseException:
        if not quiet:
            traceback.print_exc()
        os._exit(1)
    os._exit(0)


class _Node:
    """A file or a folder: what programs see in it, and what the disk held at first or at a sync."""

    def __init__(self, held):
        if isinstance(held, dict):
            held = {name: _Node(part) for name, part in held.items()}
        self.stored, self.seen = held, dict(held) if isinstance(held, dict) else held


class _Disk:
    """Promises no more than POSIX does, and that a rename happens whole or not at all."""

    def __init__(self, folder):
        self.folder, self.root = folder, _Node(snapshot(folder))
        self.moves = []  # A node, and the folder and name that it leaves and that it gets.
        self.synced = set()

    def find(self, path):
        node = self.root
        for name in path.relative_to(self.folder).parts:
            node = node.seen[name]
        return node

    def apply(self, kind, path, offset, data):
        if kind in ("create", "mkdir"):
            self.move(_Node({} if kind == "mkdir" else b""), None, path)
        elif kind == "remove":
            self.move(self.find(path), path, None)
        elif kind == "rename":
            source = Path(os.path.normpath(data.decode()))
            if source.is_relative_to(self.folder):
                self.move(self.find(source), source, path)
            else:
                raise AssertionError(f"{source} came from outside, with unknown contents")
        elif kind == "truncate":
            self.find(path).seen = self.find(path).stored = b""
        elif kind == "write":
            node = self.find(path)
            node.seen = node.seen[:offset] + data + node.seen[offset + len(data) :]
        elif isinstance((node := self.find(path)).seen, bytes):
            node.stored = node.seen
        else:
            moves = enumerate(self.moves)
            self.synced |= {n for n, (_, old, new) in moves if (new or old)[0] is node}

    def move(self, node, source, target):
        old, new = (path and (self.find(path.parent), path.name) for path in (source, target))
        if old:
            del old[0].seen[old[1]]
        if new:
            new[0].seen[new[1]] = node
        self.moves.append((node, old, new))

    def after_a_cut(self, survives):
        folders = {}

        def names(folder):
            return folders.setdefault(folder, dict(folder.stored))

        for number, (node, old, new) in enumerate(self.moves):
            if number in self.synced or survives():
                if old and names(old[0]).get(old[1]) is node:
                    del names(old[0])[old[1]]
                if new:
                    names(new[0])[new[1]] = node

        def read(node):
            if isinstance(node.stored, bytes):
                return node.stored
            return {name: read(part) for name, part in names(node).items()}

        return read(self.root)
