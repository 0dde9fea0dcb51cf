"""Puts off the start of a cluster until something needs one.

From the moment at which stock Ray would have started it, the cluster is "owed".
"""

from __future__ import annotations

import contextlib
import copy
import functools
import os
import threading
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import ray
from ray._distro import driver_process
from ray._private import auto_init_hook

Function = Callable[..., Any]

# The first three need no cluster. The others start it themselves, and are called too often to wrap.
_LEFT_ALONE = ("is_initialized", "_internal_kv_initialized", "method", "get", "put", "wait")

_is_owed = False
# Held for the whole of a start, so that other threads wait for a cluster that is ready.
_lock = threading.RLock()
_this_thread = threading.local()


def put_off() -> None:
    """Called where stock Ray starts a cluster for an algorithm."""
    global _is_owed
    if is_started_or_owed():
        return
    joins_a_cluster = os.environ.get("RAY_ADDRESS", "") not in ("", "local")
    if joins_a_cluster or ray._private.ray_constants.RAY_LOGGING_CONFIG_ENCODING:
        auto_init_hook.auto_init_ray()
    else:
        driver_process.prepare()
        _is_owed = True


def is_started_or_owed() -> bool:
    """What `ray.is_initialized()` would say on stock Ray."""
    return _is_owed or ray.is_initialized()


def start() -> None:
    """Called where a question about the cluster would fail for want of one."""
    if _is_due():
        with _lock:
            if _is_owed and auto_init_hook.enable_auto_connect:
                ray.init()


def _is_due() -> bool:
    """`ray.init` itself asks about the cluster that it is starting."""
    return _is_owed and not getattr(_this_thread, "is_starting", False)


def wrap_api(function: Function) -> Function:
    """Given each function that Ray Client would forward, which is each that talks to a cluster."""
    if function.__name__ in _LEFT_ALONE:
        return function
    when_due = {"init": _init, "shutdown": _shutdown}.get(function.__name__, _ask)

    @functools.wraps(function)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        return when_due(function, *args, **kwargs) if _is_due() else function(*args, **kwargs)

    return wrapper


def _ask(question: Function, /, *args: Any, **kwargs: Any) -> Any:
    start()
    return question(*args, **kwargs)


def _init(init: Function, /, *args: Any, **kwargs: Any) -> Any:
    def run() -> Any:
        global _is_owed
        _this_thread.is_starting = True
        try:
            return init(*args, **kwargs)
        finally:
            _this_thread.is_starting = False
            _is_owed = not ray.is_initialized()

    with _lock, contextlib.ExitStack() as stack:
        stack.enter_context(driver_process.keeping_sigterm())
        stack.enter_context(driver_process.keeping_random_numbers())
        if not any("logging" in name for name in kwargs):
            stack.enter_context(driver_process.keeping_logging())
        if ray.is_initialized():  # Another thread was first.
            return init(*args, **{**kwargs, "ignore_reinit_error": True})
        return driver_process.in_a_lasting_thread(run)


def _shutdown(shutdown: Function, /, *args: Any, **kwargs: Any) -> Any:
    global _is_owed
    with _lock:
        _is_owed = False
        return shutdown(*args, **kwargs)


def put_or_copy(value: Any) -> Any:
    """A snapshot, for a reader that takes either a reference or the value itself."""
    return ray.put(value) if ray.is_initialized() else copy.deepcopy(value)


@dataclass(frozen=True)
class _Held:
    value: Any


def put(value: Any) -> Any:
    """`ray.put`, for a value that stays in this process unless Ray is running."""
    return ray.put(value) if ray.is_initialized() else _Held(copy.deepcopy(value))


def get(references: Any) -> Any:
    if isinstance(references, list) and any(isinstance(it, _Held) for it in references):
        return [get(reference) for reference in references]
    return references.value if isinstance(references, _Held) else ray.get(references)
