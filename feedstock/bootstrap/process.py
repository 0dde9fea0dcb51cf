"""Runs other programs with their output in a log, and takes turns with other runs."""

from __future__ import annotations

import contextlib
import fcntl
import os
import re
import shlex
import shutil
import signal
import stat
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Executor
from pathlib import Path
from typing import Union

from .errors import ENDING_SIGNALS, FeedstockError
from .progress import Progress

NO_NETWORK = (
    "The network is unreachable, or the channel is. "
    "Check the connection, and the mirror and proxy in ~/.condarc."
)
OFFLINE = {"CONDA_OFFLINE": "true", "MAMBA_OFFLINE": "true"}
# What a program's output reveals about why it failed.
CAUSES = {
    r"No space left on device|Disk quota exceeded": "The disk is full. Free some space.",
    r"CondaHTTPError|Could not resolve|Couldn't connect|Could not connect|Download error"
    r"|ProxyError|error sending request|Failed to establish a new connection"
    r"|Unable to read repodata|Subdir \S+ not loaded|Failed to load subdir": NO_NETWORK,
}

# Runs "$@" beside a watcher, which ends their process group once standard input closes.
# Only we hold its other end, so the group never outlives us, even after SIGKILL.
TETHER = 'exec 3<&0 </dev/null; (read -r _ <&3; kill -9 0) >/dev/null 2>&1 & exec "$@" 3<&-'

_running: set[int] = set()  # The process group of each command under way.

Command = list[Union[str, Path]]


class CommandFailed(FeedstockError):
    pass


class Log:
    """Shows steps on the terminal, and keeps everything in a file."""

    def __init__(self, path: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        self.path = path
        self.progress = Progress()

    def step(self, text: str) -> None:
        self.progress.step(text)
        self.write(f"\n==== {text}\n")

    def part(self, text: str) -> None:
        """Begin a part of the current step."""
        self.progress.part(text)
        self.write(f"\n==== {text}\n")

    def note(self, text: str) -> None:
        self.progress.note(text)
        self.write(f"{text}\n")

    def write(self, text: str) -> None:
        with self.path.open("a", encoding="utf-8") as file:
            file.write(text)

    def run(
        self,
        what: str,
        command: Sequence[str | Path],
        env: Mapping[str, str] | None = None,
        cwd: Path | None = None,
        progress: str | None = None,
        retry_offline: bool = False,
    ) -> str:
        """Return the output. Lines that match `progress` are shown as they come.

        With `retry_offline`, a conda client that finds no network tries its caches.
        """
        arguments = [str(argument) for argument in command]
        try:
            return self._run(what, arguments, env, cwd, progress)
        except CommandFailed as error:
            if not (retry_offline and NO_NETWORK in str(error)):
                raise
            self.note("  conda-forge is out of reach; trying what is cached")
            with contextlib.suppress(CommandFailed):
                return self._run(what, arguments, {**(env or {}), **OFFLINE}, cwd, progress)
            raise

    def _run(
        self,
        what: str,
        arguments: list[str],
        env: Mapping[str, str] | None,
        cwd: Path | None,
        progress: str | None,
    ) -> str:
        self.write(f"$ {shlex.join(arguments)}\n")
        lines = []
        with (
            subprocess.Popen(
                ["/bin/sh", "-c", TETHER, "sh", *arguments],
                env=env,
                cwd=cwd,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                text=True,
                errors="replace",
                start_new_session=True,
            ) as child,
            self.progress.ticking(),
        ):
            _running.add(child.pid)
            try:
                for line in child.stdout or ():
                    lines.append(line)
                    self.write(line)
                    if progress and re.match(progress, line):
                        self.progress.note(f"  {line.strip()}")
                child.wait()
            except BaseException:
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(child.pid, signal.SIGKILL)
                raise
            finally:
                _running.discard(child.pid)
        output = "".join(lines)
        if child.returncode:
            why = _how_it_ended(child.returncode, output)
            raise CommandFailed(f"{what} failed. {why}\nLog: {self.path}")
        return output


@contextlib.contextmanager
def ended_together(pool: Executor) -> Iterator[None]:
    """Ctrl-C reaches only the main thread, so it has to end the commands of the others."""
    try:
        yield
    except BaseException:
        pool.shutdown(wait=False, cancel_futures=True)
        for group in list(_running):
            with contextlib.suppress(ProcessLookupError):
                os.killpg(group, signal.SIGKILL)
        raise


def _how_it_ended(status: int, output: str) -> str:
    if status < 0:
        hint = "Memory may have run out." if -status == signal.SIGKILL else "Run it again."
        return f"It was ended by {signal.Signals(-status).name}. {hint}"
    return explain(output) if output.strip() else f"It printed nothing, and exited with {status}."


def network_or_disk_trouble(output: str) -> str | None:
    return next((why for sign, why in CAUSES.items() if re.search(sign, output)), None)


def explain(output: str) -> str:
    # The recipe's own scripts explain themselves, ahead of conda-build's traceback.
    own = re.search(r"^error: (.*?)(?=^Traceback|\Z)", output, re.MULTILINE | re.DOTALL)
    if own:
        return own[1].strip()[:2000]
    # Of a traceback, keep only the error that it ends with.
    before, _, traceback = output.partition("Traceback (most recent call last):\n")
    lines = before.splitlines() + traceback.strip().splitlines()[-1:]
    telling = [line for line in lines if line.startswith(("  ERROR (", "E  ", "FAILED "))] or lines
    last = [line[:300] for line in telling if line.strip()][-12:]
    return network_or_disk_trouble(output) or "It ended with:\n  " + "\n  ".join(last)


def remove(folder: Path) -> None:
    """Remove a folder of ours if it is there, with its read-only parts."""
    for parent, names, _ in os.walk(folder):
        for inner in (Path(parent, name) for name in names):
            if not inner.is_symlink() and not os.access(inner, os.R_OK | os.W_OK | os.X_OK):
                inner.chmod(stat.S_IRWXU)
    with contextlib.suppress(FileNotFoundError):
        shutil.rmtree(folder)


@contextlib.contextmanager
def exclusive(lock_file: Path, what: str) -> Iterator[None]:
    lock_file.parent.mkdir(parents=True, exist_ok=True)
    with lock_file.open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            print(f"Waiting for another run to finish {what}...", flush=True)
            fcntl.flock(lock, fcntl.LOCK_EX)
        yield


@contextlib.contextmanager
def uninterrupted() -> Iterator[None]:
    """Hold Ctrl-C and a hang-up back until a short change is complete."""
    held: list[int] = []
    handlers = {
        number: signal.signal(number, lambda caught, _: held.append(caught))
        for number in (signal.SIGINT, *ENDING_SIGNALS)
        if signal.getsignal(number) != signal.SIG_IGN
    }
    try:
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
    if held:
        raise KeyboardInterrupt
