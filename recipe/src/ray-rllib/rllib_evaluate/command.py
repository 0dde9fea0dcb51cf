"""What the commands rllib-evaluate and rllib-export have in common."""

from __future__ import annotations

import argparse
import contextlib
import os
import sys
import warnings
from collections.abc import Callable

from .errors import PolicyError

TRUST = (
    "A checkpoint is a pickle, and opening it runs code. Open only one that you trust as you "
    "would a program."
)


def add_choices(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--best", action="store_true", help="take the trial of a sweep with the highest return")
    add("--policy", metavar="ID", help="which policy, if there are several")
    add("--agent", metavar="ID", help="which agent, if a policy's agents have filters of their own")
    add(
        "--import",
        dest="imports",
        metavar="MODULE",
        action="append",
        default=[],
        help="import this module or Python file first; may be repeated",
    )
    add("--json", action="store_true", help="print the result as JSON")


def run(work: Callable[[], str]) -> int:
    """Prints what `work` returns. All else, such as an environment's chatter, goes to stderr."""
    # Where the user's environment and model most often are.
    sys.path.append(os.getcwd())
    os.environ["RAY_ENABLE_AUTO_CONNECT"] = "0"
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    warnings.simplefilter("ignore", DeprecationWarning)
    try:
        with contextlib.redirect_stdout(sys.stderr):
            result = work()
    except PolicyError as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    except ImportError as error:
        from rllib_doctor.installation import how_to_add

        if not (advice := how_to_add(error.name)):
            raise
        print(f"error: {error.name or 'A package'} is not installed. {advice}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    print(result)
    return 0
