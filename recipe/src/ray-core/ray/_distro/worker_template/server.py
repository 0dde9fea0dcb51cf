"""The template: imports what launchers ask for, and forks a worker for each of them."""

from __future__ import annotations

import contextlib
import fcntl
import gc
import importlib
import json
import os
import pkgutil
import random
import select
import signal
import socket
import sys
import threading
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import ray
from ray._distro.worker_template import gpu_use
from ray._distro.worker_template.launcher import GO, READY, TEMPLATE_OPTION, option, touch
from ray._distro.worker_template.switch import TITLE

# Long enough to bridge the gap between two trials.
IDLE_SECONDS = 20
LONGEST_HANDOVER_SECONDS = 600
# Any worker imports these before it searches its job's folders.
_IMPORTED_BY_RAY = frozenset(sys.modules)

_random_streams: list[random.Random] = []


def serve() -> None:
    """Returns only in a forked worker, whose arguments are then in sys.argv."""
    plan = json.loads(option(TEMPLATE_OPTION))
    stem, request = plan["stem"], None
    on_child_exit = signal.getsignal(signal.SIGCHLD)
    with socket.socket(fileno=plan["listener"]) as listener:
        try:
            with _tied_to_raylet() as raylet:
                ray._raylet.setproctitle(TITLE)
                signal.signal(signal.SIGCHLD, signal.SIG_IGN)
                request = _fork_workers(listener, raylet, stem, plan["threads"])
        except BaseException as error:
            print(f"RLlib's workers start without a template: {error!r}", file=sys.stderr)
        if request is None:
            try:
                os.unlink(stem + ".socket")
            finally:
                os._exit(0)

    signal.signal(signal.SIGCHLD, on_child_exit)
    sys.argv = request["argv"]
    importlib.invalidate_caches()
    # TensorFlow draws its first seed only when it needs one.
    for stream in _random_streams:
        stream.seed()
    if "numpy.random" in sys.modules:
        sys.modules["numpy.random"].seed()
    if "torch" in sys.modules:
        sys.modules["torch"].default_generator.seed()


@contextlib.contextmanager
def _tied_to_raylet() -> Iterator[socket.socket]:
    """Has the kernel send SIGIO when raylet ends, which is fatal even in a hung import."""
    with socket.socket(socket.AF_UNIX) as raylet:
        raylet.connect(option("--raylet-name="))
        fcntl.fcntl(raylet, fcntl.F_SETOWN, os.getpid())
        fcntl.fcntl(raylet, fcntl.F_SETFL, os.O_ASYNC)
        yield raylet


def _fork_workers(
    listener: socket.socket, raylet: socket.socket, stem: str, threads: int
) -> dict[str, Any] | None:
    """Returns its request in each fork, and None in the template when that is done."""
    last_used = time.monotonic()
    while time.monotonic() - last_used < IDLE_SECONDS:
        ready, _, _ = select.select([listener, raylet], [], [], 1)
        if raylet in ready:
            break
        Path(stem + ".late").unlink(missing_ok=True)
        with contextlib.suppress(ChildProcessError):
            os.waitpid(-1, os.WNOHANG)
            last_used = time.monotonic()
        if not ready:
            continue
        with listener.accept()[0] as connection:
            if not (request := _receive(connection)):
                continue
            _preload(request["modules"], stem, threads)
            if evidence := gpu_use.evidence():
                touch(stem + ".unproven")
                raise RuntimeError(f"{evidence}, and a fork could not use the GPU.")
            last_used = time.monotonic()
            if not _shadows_an_import(request["search_path"]) and os.fork() == 0:
                _take_over(connection)
                return request
    return None


def _receive(connection: socket.socket) -> dict[str, Any] | None:
    """Nothing comes from a launcher that only checks on the template, or was killed."""
    connection.settimeout(IDLE_SECONDS)
    with contextlib.suppress(OSError, ValueError), connection.makefile("rb") as stream:
        return dict(json.loads(stream.readline()))
    return None


def _preload(modules: list[str], stem: str, threads: int) -> None:
    if all(name in sys.modules for name in modules):
        return
    touch(stem + ".unproven")
    if os.getppid() == int(os.environ["RAY_RAYLET_PID"]):
        raise RuntimeError("Raylet is a subreaper, and kills processes that are no workers.")
    if os.path.exists("/etc/ld.so.preload") and len(os.listdir("/proc/self/task")) > 1:
        raise RuntimeError("A library of /etc/ld.so.preload may have started a thread.")
    names = os.environ.get("RAY_NUM_THREADS_ENV_VARS", "OMP_NUM_THREADS").replace(",", " ").split()
    unset = {name: str(threads) for name in names if name not in os.environ}
    os.environ.update(unset)
    descriptors = len(os.listdir("/dev/fd"))
    for module in modules:
        importlib.import_module(module)
    for name in unset:
        del os.environ[name]

    # A fork would lack the thread, and share the file.
    gc.collect()
    if threading.active_count() > 1 or len(os.listdir("/dev/fd")) > descriptors:
        raise RuntimeError("An import started a thread or left a file open.")
    _random_streams.extend(thing for thing in gc.get_objects() if type(thing) is random.Random)
    # Otherwise each fork's collector writes to, and so copies, every page of objects.
    gc.freeze()
    sys.stdout.flush()
    sys.stderr.flush()
    os.unlink(stem + ".unproven")


def _shadows_an_import(search_path: list[str]) -> bool:
    """Whether the job has its own copy of a module that the template took from elsewhere."""
    own = pkgutil.iter_modules([path for path in search_path if path not in sys.path])
    return any(module.name in sys.modules for module in own if module.name not in _IMPORTED_BY_RAY)


def _take_over(connection: socket.socket) -> None:
    """In the fork. Exits unless the launcher is still waiting, and makes way."""
    ray._raylet.setproctitle("ray::IDLE")
    with contextlib.suppress(OSError):
        # When a worker ends, raylet kills its whole process group.
        os.setpgid(0, 0)
        connection.sendall(READY)
        connection.settimeout(LONGEST_HANDOVER_SECONDS)
        if connection.recv(1) == GO:
            return
    os._exit(0)
