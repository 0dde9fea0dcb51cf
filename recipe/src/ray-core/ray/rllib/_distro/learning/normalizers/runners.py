"""What an env runner of either API stack does for the driver's Keeper."""

from __future__ import annotations

import logging
import sys
from collections.abc import Callable
from functools import partial
from typing import Any

from ray.rllib._distro.learning.normalizers import layers, records
from ray.rllib._distro.learning.normalizers.copies import Copies
from ray.rllib._distro.learning.normalizers.records import Record
from ray.util import log_once

logger = logging.getLogger(__name__)


def _copies(runner: Any) -> Copies:
    if (env := getattr(runner, "env", None)) is None:
        return Copies([])
    old_stacks = getattr(runner, "async_env", None)
    return Copies(list(old_stacks.get_sub_environments() or [env]) if old_stacks else env)


def read(runner: Any, if_new: list[Record] | None = None) -> list[Record]:
    """A record for each of its envs. A runner that has just restarted first takes `if_new`."""
    if not hasattr(runner, "_wrapper_statistics"):
        runner._wrapper_statistics = _copies(runner).read()
        if any(runner._wrapper_statistics):
            _outlive_failures(runner)
            if if_new:
                write(runner, if_new)
    elif any(runner._wrapper_statistics):
        try:
            runner._wrapper_statistics = _copies(runner).read()
        except Exception as error:  # Their processes end at Ctrl-C, and a save may follow.
            logger.warning(f"The envs did not answer, so their statistics are older: {error!r}")
    return runner._wrapper_statistics  # type: ignore[no-any-return]


def write(runner: Any, given: list[Record]) -> None:
    if not (found := read(runner)):
        return
    needed = records.of_kind(given[0], layers.OBSERVATIONS)
    if needed and not records.fitting(needed, found[0]) and log_once("no_normalizer"):
        logger.warning(
            "The policy was trained behind NormalizeObservation, and acts badly without it. "
            "Give this environment the same wrappers."
        )
    if any(found):
        _copies(runner).write(given)
        read(runner)


def _outlive_failures(runner: Any) -> None:
    """An env that RLlib makes in the place of a failed one goes on from the last reading."""
    if not runner.config.restart_failed_sub_environments:
        return
    if not (old_stacks := getattr(runner, "async_env", None)):
        runner.make_env = partial(_remake_all, runner, runner.make_env)
    elif hasattr(maker := getattr(old_stacks, "vector_env", old_stacks), "make_env"):
        maker.make_env = partial(_remake_one, runner, maker.make_env)


def _remake_all(runner: Any, make_env: Callable[[], None]) -> None:
    make_env()
    if sys.exception():  # Or else the user asked for another environment, as in a curriculum.
        _copies(runner).write(runner._wrapper_statistics)


def _remake_one(runner: Any, make_env: Callable[[int], Any], index: int) -> Any:
    env, last = make_env(index), runner._wrapper_statistics
    Copies([env]).write([last[index % len(last)]])
    return env
