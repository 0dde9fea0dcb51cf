"""Asks a template to fork the worker that this process was started to be.

setup_worker.py runs this file by its path, before Ray is imported. It must import
nothing of Ray's, which would cost half of what a fork saves.

A template has up to three files in the node's folder, named after its key:

    KEY.socket    where it listens.
    KEY.unproven  it has not finished importing. If it is gone too, it is not tried again.
    KEY.late      it kept a launcher waiting for too long, so that no other waits for it.
"""

from __future__ import annotations

import contextlib
import fcntl
import hashlib
import json
import os
import socket
import sys
import time
from typing import Any

MARK = "RAY_WORKER_TEMPLATE_MARK"
TEMPLATE_OPTION = "--template="
READY, GO = b"R", b"G"

_CONTEXT_OPTION = "--serialized-runtime-env-context="
_MAX_TEMPLATES = 4
_LOCK_SECONDS = 10


def folder_of(raylet_socket: str) -> str:
    return raylet_socket + ".templates"


def option(name: str) -> str:
    return next(word.removeprefix(name) for word in sys.argv if word.startswith(name))


def touch(path: str) -> None:
    open(path, "w").close()


def hand_over() -> None:
    """Exits if a fork takes over. Otherwise returns, to start a worker or a template."""
    serialized = option(_CONTEXT_OPTION)
    context = json.loads(serialized)
    mark = context["env_vars"].pop(MARK, "")
    sys.argv[sys.argv.index(_CONTEXT_OPTION + serialized)] = _CONTEXT_OPTION + json.dumps(context)
    if mark and not _loads_something_first({**os.environ, **context["env_vars"]}):
        with contextlib.suppress(OSError):
            _ask(json.loads(mark), context)


def _loads_something_first(variables: dict[str, str]) -> bool:
    """Such code counts on coming before PyTorch, or starts threads that a fork would lack."""
    libraries = variables.get("LD_PRELOAD", "") + variables.get("DYLD_INSERT_LIBRARIES", "")
    if any("libjemalloc" not in name for name in libraries.replace(":", " ").split()):
        return True
    return any(word.startswith("--worker-preload-modules=") for word in sys.argv)


def _lock(file: Any) -> None:
    for _ in range(_LOCK_SECONDS * 100):
        with contextlib.suppress(BlockingIOError):
            return fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        time.sleep(0.01)
    raise TimeoutError


def _ask(mark: dict[str, Any], context: dict[str, Any]) -> None:
    folder = folder_of(option("--raylet-name="))
    status = os.lstat(folder)
    if status.st_uid != os.geteuid() or status.st_mode & 0o077:
        return
    # Workers share a template only if nothing differs that an import could depend on.
    setting = json.dumps([context, dict(os.environ), mark["threads"]], sort_keys=True)
    stem = os.path.join(folder, hashlib.sha256(setting.encode()).hexdigest()[:16])

    with open(os.path.join(folder, "lock"), "w") as lock:
        _lock(lock)
        listener = None if _answers(stem + ".socket") else _listen(stem)
    if listener is not None:
        with listener:
            if _fork_orphan():
                # Ray's own code now applies the runtime_env, as it would for the worker.
                listener.set_inheritable(True)
                plan = {"listener": listener.detach(), "stem": stem, "threads": mark["threads"]}
                sys.argv.append(TEMPLATE_OPTION + json.dumps(plan))
                return
    if os.path.exists(stem + ".late"):
        return

    # Raylet gives up on a worker that is slow to register. Half its time is kept in reserve.
    limit = float(mark["register_seconds"])
    limit = min(limit, float(os.environ.get("RAY_worker_register_timeout_seconds") or limit))  # noqa: SIM112
    argv = [word for word in sys.argv[1:] if not word.startswith((_CONTEXT_OPTION, "--language="))]
    argv = argv[next(i for i, word in enumerate(argv) if not word.startswith("-")) :]
    with _connect(stem + ".socket") as connection:
        connection.settimeout(limit / 2)
        try:
            connection.sendall(json.dumps({**mark, "argv": argv}).encode() + b"\n")
            ready = connection.recv(1) == READY
        except TimeoutError:
            return touch(stem + ".late")
        # The fork waits for this word, so exactly one of the two becomes the worker.
        if ready:
            connection.sendall(GO)
            os._exit(0)


def _connect(path: str) -> socket.socket:
    connection = socket.socket(socket.AF_UNIX)
    connection.setblocking(False)
    try:
        # By a relative name, because a socket's path is limited to about 100 bytes.
        with contextlib.chdir(os.path.dirname(path)):
            connection.connect(os.path.basename(path))
    except OSError:
        connection.close()
        raise
    return connection


def _answers(path: str) -> bool:
    """Also removes the socket of a template that was killed."""
    try:
        _connect(path).close()
    except (ConnectionRefusedError, FileNotFoundError):
        with contextlib.suppress(FileNotFoundError):
            os.unlink(path)
        return False
    return True


def _listen(stem: str) -> socket.socket:
    folder, name = os.path.split(stem)
    others = [os.path.join(folder, file) for file in os.listdir(folder) if file.endswith(".socket")]
    if os.path.exists(stem + ".unproven") or sum(map(_answers, others)) >= _MAX_TEMPLATES:
        raise OSError("This worker gets no template.")
    touch(stem + ".unproven")
    listener = socket.socket(socket.AF_UNIX)
    with contextlib.chdir(folder):
        listener.bind(name + ".socket")
    listener.listen(socket.SOMAXCONN)
    return listener


def _fork_orphan() -> bool:
    """True in a new process that is neither this one's child nor in its process group.

    Raylet ends both along with the worker, which this process may yet become.
    """
    if child := os.fork():
        with contextlib.suppress(ChildProcessError):  # Raylet leaves SIGCHLD ignored.
            os.waitpid(child, 0)
        return False
    with contextlib.suppress(OSError):
        os.setpgid(0, 0)
        if os.fork() == 0:
            return True
    os._exit(0)
