"""Holds SIGTERM back while trials are saved, and then hands it to the handler that was there."""

from __future__ import annotations

import atexit
import contextlib
import logging
import signal
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any

import ray
from ray.tune import registry

logger = logging.getLogger(__name__)

# An environment that hangs must not keep the program from ending. systemd waits for 90 seconds.
PATIENCE_SECONDS = 60
# `timeout` signals the program and then its group, and systemd every process of a service in turn.
_SAME_REQUEST_SECONDS = 0.5


class DelayedSigterm:
    def __init__(self, wanted: Callable[[], bool]) -> None:
        self._wanted = wanted
        self._handler: Any = None
        self._timer: threading.Timer | None = None
        self._is_listening_for_more = False
        self._ended_earlier = _ended_processes()

    @property
    def is_waiting(self) -> bool:
        return self._timer is not None

    def install(self) -> None:
        """Once, and only when there is something to save: it displaces Ray's handler in C++."""
        if self._handler is None and threading.current_thread() is threading.main_thread():
            self._handler = signal.getsignal(signal.SIGTERM)
            if self._handler not in (None, signal.SIG_IGN):
                signal.signal(signal.SIGTERM, self._receive)

    @contextlib.contextmanager
    def handing_back(self) -> Iterator[None]:
        try:
            yield
        except Exception:
            if self.is_waiting:
                logger.exception("This came between SIGTERM and the end of the program:")
            raise
        finally:
            # A callback may have installed a handler of its own.
            if signal.getsignal(signal.SIGTERM) == self._receive:
                signal.signal(signal.SIGTERM, self._handler)
            if self.is_waiting:
                self.deliver()

    def deliver(self, frame: Any = None) -> None:
        if self._timer:
            self._timer.cancel()
            self._timer = None
        if callable(self._handler):
            self._handler(signal.SIGTERM, frame)
        else:
            signal.signal(signal.SIGTERM, self._handler)
            signal.raise_signal(signal.SIGTERM)

    def _receive(self, number: int, frame: Any) -> None:
        if self._is_listening_for_more:
            return
        if self.is_waiting or not self._wanted():
            self.deliver(frame)
            return
        if self._cluster_got_it_too():
            # At exit, this would wait a minute for the cluster to answer.
            atexit.unregister(registry._unregister_all)
            self.deliver(frame)
            return
        again = (threading.get_ident(), signal.SIGTERM)
        self._timer = threading.Timer(PATIENCE_SECONDS, signal.pthread_kill, again)
        self._timer.daemon = True
        self._timer.start()

    def _cluster_got_it_too(self) -> bool:
        """Then nothing can be saved, and a call into the cluster may not return."""
        deadline = time.monotonic() + _SAME_REQUEST_SECONDS
        self._is_listening_for_more = True
        try:
            while time.monotonic() < deadline:
                if _ended_processes() > self._ended_earlier:
                    return True
                time.sleep(0.005)
            return False
        finally:
            self._is_listening_for_more = False


def _ended_processes() -> int:
    """Of the cluster that this program started."""
    node = ray._private.worker._global_node
    return len(node.dead_processes()) if node else 0
