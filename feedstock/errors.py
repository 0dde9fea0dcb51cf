"""Turns every expected failure into one clear message and a non-zero exit."""

from __future__ import annotations

import errno
import signal
import sys
from collections.abc import Callable
from typing import NoReturn

from recipe.repackage import RepackageError


class FeedstockError(Exception):
    """A failure whose message names the cause and the way out."""


def exit_with(command: Callable[[], int]) -> NoReturn:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        sys.exit(command())
    except (FeedstockError, RepackageError) as error:
        sys.exit(f"error: {error}")
    except OSError as error:
        advice = "Free some space" if error.errno == errno.ENOSPC else "Check that path"
        where = f": {error.filename}" if error.filename else ""
        sys.exit(f"error: {error.strerror or error}{where}. {advice} and run again.")
    except KeyboardInterrupt:
        print("\nInterrupted. Nothing was left half written.", file=sys.stderr)
        sys.exit(130)
