"""What `ray._private.worker.init` does to the calling process, apart from giving it a cluster."""

from __future__ import annotations

import contextlib
import faulthandler
import io
import logging
import random
import resource
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from typing import Any

from ray._private import ray_constants

_OPEN_FILES = 65536


def is_main_thread() -> bool:
    return threading.current_thread() is threading.main_thread()


def prepare() -> None:
    """The same settings as `init` and `ray._private.worker.connect` make."""
    from ray._private import ray_logging

    ray_logging.setup_logger(ray_constants.LOGGER_LEVEL, ray_constants.LOGGER_FORMAT)
    if is_main_thread():
        # An exception, so that `finally` blocks and exit hooks run.
        signal.signal(signal.SIGTERM, lambda number, _: sys.exit(number))
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with contextlib.suppress(ValueError):  # macOS may allow less than it reports.
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, _OPEN_FILES)), hard))
    if not faulthandler.is_enabled():
        with contextlib.suppress(io.UnsupportedOperation):  # A notebook's stderr is no file.
            faulthandler.enable(all_threads=False)


@contextlib.contextmanager
def keeping_sigterm() -> Iterator[None]:
    """A late `init` must not replace a handler that the program has set since `prepare`."""

    def is_no_warning_of_it(record: logging.LogRecord) -> bool:
        return not str(record.msg).startswith("SIGTERM handler is not set")

    handler, logger = signal.getsignal(signal.SIGTERM), logging.getLogger("ray._private.worker")
    logger.addFilter(is_no_warning_of_it)
    # The core worker's crash handler would take SIGTERM too, and abort 3 seconds after it.
    was_disabled = ray_constants.RAY_DISABLE_FAILURE_SIGNAL_HANDLER
    ray_constants.RAY_DISABLE_FAILURE_SIGNAL_HANDLER = True
    try:
        yield
    finally:
        ray_constants.RAY_DISABLE_FAILURE_SIGNAL_HANDLER = was_disabled
        logger.removeFilter(is_no_warning_of_it)
        if is_main_thread() and handler is not None:
            signal.signal(signal.SIGTERM, handler)


@contextlib.contextmanager
def keeping_logging() -> Iterator[None]:
    """Nor the level and the formats of Ray's logger."""
    logger = logging.getLogger("ray")
    level, formatters = logger.level, {handler: handler.formatter for handler in logger.handlers}
    try:
        yield
    finally:
        logger.setLevel(level)
        for handler, formatter in formatters.items():
            handler.setFormatter(formatter)


@contextlib.contextmanager
def keeping_random_numbers() -> Iterator[None]:
    """`init` draws from `random`, which the algorithm has seeded by now."""
    state = random.getstate()
    try:
        yield
    finally:
        if is_main_thread():  # Otherwise the program may have drawn numbers meanwhile.
            random.setstate(state)


def in_a_lasting_thread(function: Callable[[], Any]) -> Any:
    """Linux kills Ray's processes when the thread that started them ends."""
    if is_main_thread():
        return function()
    outcome: Future[Any] = Future()

    def run_and_stay() -> None:
        try:
            outcome.set_result(function())
        except BaseException as error:
            outcome.set_exception(error)
        else:
            threading.Event().wait()

    threading.Thread(target=run_and_stay, name="ray_cluster_owner", daemon=True).start()
    return outcome.result()
