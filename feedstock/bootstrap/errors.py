"""Turns every expected failure into one clear message and a non-zero exit."""

from __future__ import annotations

import contextlib
import errno
import signal
import sys
from collections.abc import Callable
from typing import NoReturn

from recipe.repackage import RepackageError

ENDING_SIGNALS = (signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT)


class FeedstockError(Exception):
    """A failure whose message names the cause and the way out."""


def exit_with(command: Callable[[], int]) -> NoReturn:
    for number in ENDING_SIGNALS:
        if signal.getsignal(number) != signal.SIG_IGN:  # As under nohup.
            signal.signal(number, signal.default_int_handler)
    try:
        sys.exit(command())
    except (FeedstockError, RepackageError) as error:
        sys.exit(f"error: {error}")
    except OSError as error:
        advice = "Check that path"
        if error.errno == errno.ENOSPC:
            advice = "Free some space"
        elif error.errno in (errno.EACCES, errno.EROFS):
            advice = "Make it writable, or choose another place,"
        where = f": {error.filename}" if error.filename else ""
        sys.exit(f"error: {error.strerror or error}{where}. {advice} and run again.")
    except KeyboardInterrupt:
        with contextlib.suppress(OSError):  # After a hang-up there is no terminal.
            print("\nInterrupted. It is safe to run this again.", file=sys.stderr)
        sys.exit(130)
