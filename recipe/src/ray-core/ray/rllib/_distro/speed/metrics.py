"""The common cases of `MetricsLogger`, which DQN and SAC go through at every env step.

Each function gives the numbers of the method that its docstring names. Anything but plain
numbers in RLlib's own four kinds of statistics goes the general way.
"""

from __future__ import annotations

from collections import deque
from time import perf_counter
from typing import Any

import numpy as np
from ray.rllib._distro.speed import fast_paths
from ray.rllib.utils.metrics.stats import EmaStats, LifetimeSumStats, MeanStats, SumStats

NUMBERS = (int, float, np.float64, np.int64)
KINDS = (MeanStats, SumStats, LifetimeSumStats, EmaStats)


def _blank(stats: Any, **changes: Any) -> Any:
    """`clone`, for a statistic that values are logged to."""
    clone = object.__new__(type(stats))
    clone.__dict__ = {**stats.__dict__, "_start_times": {}, **changes}
    return clone


def _reduced(stats: Any) -> Any:
    """`stats.reduce(compile=False)`, or None."""
    kind = type(stats)
    if kind not in KINDS or not stats.is_leaf or stats.is_root:
        return None
    if kind is EmaStats:
        return _blank(stats) if type(stats._value) in NUMBERS else None
    if kind is LifetimeSumStats:
        if type(stats._lifetime_sum) not in NUMBERS:
            return None
        now = perf_counter()
        clone = _blank(stats, _last_reduce_time=now, _last_restore_time=now)
        clone._value_at_last_restore = clone._value_at_last_reduce = 0.0
        stats._lifetime_sum = stats._value_at_last_reduce = 0.0
        stats._last_reduce_time = now
        return clone
    if len(stats.values) > 1 or (kind is SumStats and stats._window is not None):
        return None
    value = stats.values[0] if stats.values else np.nan
    if type(value) not in NUMBERS:
        if kind is SumStats or getattr(value, "shape", None) != () or not hasattr(value, "detach"):
            return None
        value = value.detach().float().item() + 0.0  # As a mean, which has no negative zero.
    elif kind is MeanStats and value == value:
        value = np.float64(value + 0.0)
    stats.values = deque(maxlen=stats._window) if stats._window else []
    if kind is SumStats and stats.track_throughput:
        stats._last_throughput_measure_time = perf_counter()
    return _blank(stats, values=[value])


def _pairs(own: Any, incoming: dict[Any, Any], pairs: list[tuple[Any, Any]]) -> bool:
    if type(own) is not dict:
        return False
    for key, theirs in incoming.items():
        ours = own.get(key)
        if type(theirs) is dict:
            if not _pairs(ours, theirs, pairs):
                return False
        elif type(ours) is type(theirs) and getattr(ours, "is_leaf", True) is False:
            pairs.append((ours, theirs))
        else:
            return False
    return True


def merged(logger: Any, reports: Any, key: Any) -> bool:
    """`aggregate`, for one report that brings no new key."""
    pairs: list[tuple[Any, Any]] = []
    if type(key) is not str or type(reports) is not list or len(reports) != 1:
        return False
    if type(reports[0]) is not dict or not _pairs(logger.stats.get(key), reports[0], pairs):
        return False
    if not fast_paths.applies([logger], KINDS):
        return False
    for ours, theirs in pairs:
        kind = type(ours)
        if kind is MeanStats or kind is SumStats:
            ours.latest_merged = list(theirs.values)
            ours.values = [*ours.values, *theirs.values]
        elif kind is LifetimeSumStats and type(theirs._lifetime_sum) in NUMBERS:
            ours.latest_merged = theirs._lifetime_sum
            ours._lifetime_sum += theirs._lifetime_sum
        else:
            ours.merge(incoming_stats=[theirs])
    return True


def reduced(logger: Any, general: Any) -> dict[Any, Any] | None:
    """`reduce(compile=False)`, or None. `general` reduces one statistic, given its path."""
    return _reduced_all(logger.stats, general, ()) if fast_paths.applies([logger], KINDS) else None


def _reduced_all(structure: dict[Any, Any], general: Any, path: Any) -> dict[Any, Any]:
    result = {}
    for key, stats in structure.items():
        if isinstance(stats, dict):
            result[key] = _reduced_all(stats, general, (*path, key))
        elif (quick := _reduced(stats)) is None:
            result[key] = general((*path, key), stats)
        else:
            result[key] = quick
    return result
