"""Shows what a long command is doing: its step, their count, and the time so far."""

from __future__ import annotations

import contextlib
import os
import shutil
import sys
import threading
import time
from collections.abc import Iterator

# Away from a terminal, the longest time without a line.
QUIET_SECONDS = 30.0


class Progress:
    def __init__(self) -> None:
        self.total = 0
        self._count = 0
        self._doing = "Working"
        self._started = self._last_line = time.monotonic()
        self._live = sys.stdout.isatty() and os.environ.get("TERM") != "dumb"
        self._writing = threading.Lock()

    def _stamp(self) -> str:
        minutes, seconds = divmod(int(time.monotonic() - self._started), 60)
        count = f" {self._count}/{self.total}" if self.total and self._count else ""
        return f"[{minutes:02}:{seconds:02}{count}]"

    def _show(self, text: str, end: str = "\n") -> None:
        with self._writing:
            print(f"\r\033[K{text}" if self._live else text, end=end, flush=True)
        self._last_line = time.monotonic()

    def step(self, text: str) -> None:
        self._count += 1
        self._doing = text
        self.note(text)

    def part(self, text: str) -> None:
        self._doing = f"  {text}"
        self.note(self._doing)

    def note(self, text: str) -> None:
        self._show(f"{self._stamp()} {text}")

    @contextlib.contextmanager
    def ticking(self) -> Iterator[None]:
        """Keep showing that the step is under way."""
        done = threading.Event()

        def tick() -> None:
            while not done.wait(min(1.0, QUIET_SECONDS)):
                line = f"{self._stamp()} {self._doing}..."
                if self._live:
                    self._show(line[: shutil.get_terminal_size().columns - 1], end="")
                elif time.monotonic() - self._last_line >= QUIET_SECONDS:
                    self._show(line)

        ticker = threading.Thread(target=tick, daemon=True)
        ticker.start()
        try:
            yield
        finally:
            done.set()
            ticker.join()
            if self._live:
                self._show("", end="")
