"""Runs other programs with their output in a log, and takes turns with other runs."""

from __future__ import annotations

import contextlib
import fcntl
import os
import re
import shlex
import signal
import subprocess
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Union

from .errors import FeedstockError

# What a program's output reveals about why it failed.
CAUSES = {
    r"No space left on device|Disk quota exceeded": "The disk is full. Free some space.",
    r"CondaHTTPError|Could not resolve|Couldn't connect|Could not connect|Download error"
    r"|ProxyError|error sending request|Failed to establish a new connection": (
        "The network is unreachable. Check the connection and any proxy settings."
    ),
}


Command = list[Union[str, Path]]


class CommandFailed(FeedstockError):
    pass


class Log:
    """Shows steps on the terminal, and keeps everything in a file."""

    def __init__(self, path: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        self.path = path
        self._started = time.monotonic()

    def step(self, text: str) -> None:
        minutes, seconds = divmod(int(time.monotonic() - self._started), 60)
        print(f"[{minutes:02}:{seconds:02}] {text}", flush=True)
        self.write(f"\n==== {text}\n")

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
    ) -> str:
        """Return the output. Lines that match `progress` are shown as they come."""
        arguments = [str(argument) for argument in command]
        self.write(f"$ {shlex.join(arguments)}\n")
        lines = []
        with subprocess.Popen(
            arguments,
            env=env,
            cwd=cwd,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
            start_new_session=True,
        ) as child:
            try:
                for line in child.stdout or ():
                    lines.append(line)
                    self.write(line)
                    if progress and re.match(progress, line):
                        self.step(f"  {line.strip()}")
            except BaseException:
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(child.pid, signal.SIGKILL)
                raise
        output = "".join(lines)
        if child.returncode:
            raise CommandFailed(f"{what} failed. {explain(output)}\nLog: {self.path}")
        return output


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
    telling = [line for line in lines if line.startswith("  ERROR (")] or lines
    last = [line[:300] for line in telling if line.strip()][-12:]
    return network_or_disk_trouble(output) or "It ended with:\n  " + "\n  ".join(last)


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
    """Hold Ctrl-C back until a short change is complete."""
    held: list[int] = []
    handlers = {
        number: signal.signal(number, lambda caught, _: held.append(caught))
        for number in (signal.SIGINT, signal.SIGTERM)
    }
    try:
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
    if held:
        raise KeyboardInterrupt
