"""Puts off the start of a cluster until something needs one."""

from __future__ import annotations

import copy
from dataclasses import dataclass
from typing import Any

import ray
from ray._private import auto_init_hook

_is_owed = False


def put_off(config: Any) -> None:
    """Called where stock Ray starts a cluster for an algorithm."""
    global _is_owed
    _is_owed = not ray.is_initialized()
    # A cluster ends with the thread that started it, and evaluation's thread is short-lived.
    if config.evaluation_parallel_to_training:
        start()


def start() -> None:
    """Called where a question about the cluster would fail for want of one."""
    if _is_owed:
        forget()
        auto_init_hook.auto_init_ray()


def forget() -> None:
    global _is_owed
    _is_owed = False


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
