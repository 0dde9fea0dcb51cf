"""Counts this process's env steps, and lets the driver see that a long call still makes some.

An actor answers no question while it samples, so it writes to the cluster's key-value store.
"""

from __future__ import annotations

import math
import time
from typing import Any

import ray
from ray.experimental import internal_kv

_NAMESPACE = b"rllib_env_runners"

steps = 0
_interval = _next_beat = math.inf


def step() -> None:
    global steps, _next_beat
    steps += 1
    if time.monotonic() > _next_beat:
        _next_beat = time.monotonic() + _interval
        publish("beat", b"stepping")


def beat_every(seconds: float) -> None:
    """From now on. A call that ends sooner writes nothing."""
    global _interval, _next_beat
    _interval, _next_beat = seconds, time.monotonic() + seconds


def publish(name: str, value: bytes) -> None:
    key = f"{ray.get_runtime_context().get_actor_id()} {name}"
    internal_kv._internal_kv_put(key, value, namespace=_NAMESPACE)


def read(actor: Any, name: str) -> bytes | None:
    value: bytes | None = internal_kv._internal_kv_get(_key(actor, name), namespace=_NAMESPACE)
    return value


def take(actor: Any, name: str) -> bytes | None:
    """What it has published since the last look."""
    if value := read(actor, name):
        internal_kv._internal_kv_del(_key(actor, name), namespace=_NAMESPACE)
    return value


def _key(actor: Any, name: str) -> str:
    return f"{actor._actor_id.hex()} {name}"
