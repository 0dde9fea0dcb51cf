"""The common cases of `MetricsLogger`, which DQN and SAC go through at every env step.

Each function gives the numbers of the method that its docstring names. Anything but plain
numbers in RLlib's own four kinds of statistics goes the general way.
"""

from __future__ import annotations

from collections import deque
from time import perf_counter
from typing import Any

import numpy as np
import tree
from ray.rllib.utils.metrics.stats import EmaStats, LifetimeSumStats, MeanStats, SumStats

NUMBERS = (int, float, np.float64, np.int64)
KINDS = (MeanStats, SumStats, LifetimeSumStats, EmaStats)


def existing(logger: Any, key: Any) -> Any:
    """The statistic under a key, or None."""
    try:
        if type(key) is not tuple:
            found = logger.stats[key]
        else:
            found = logger.stats
            for part in key:
                found = found[part]
    except (KeyError, TypeError):
        return None
    return found if type(found) in KINDS else None


def pushed(logger: Any, key: Any, value: Any) -> bool:
    """`log_value`, for a key that has been logged before."""
    stats = existing(logger, key)
    kind = type(stats)
    if stats is None:
        return False
    if type(value) not in NUMBERS or value != value:
        stats.push(value)
    elif kind is MeanStats:
        stats.values.append(value)
    elif kind is LifetimeSumStats:
        stats._lifetime_sum += value
    elif kind is SumStats and stats._window is None and not stats.values:
        stats.values = [value]
    else:
        stats.push(value)
    return True


def _blank(stats: Any, **changes: Any) -> Any:
    """`clone`, for a statistic that values are logged to."""
    clone = object.__new__(type(stats))
    clone.__dict__ = {**stats.__dict__, "_start_times": {}, **changes}
    return clone


def reduced(stats: Any) -> Any:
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


def reduced_all(structure: dict[Any, Any], compile: bool, general: Any, path: Any = ()) -> Any:
    """`MetricsLogger.reduce`. `general` reduces one statistic, given its path."""
    result = {}
    for key, stats in structure.items():
        if isinstance(stats, dict):
            result[key] = reduced_all(stats, compile, general, (*path, key))
        elif compile or (quick := reduced(stats)) is None:
            result[key] = general((*path, key), stats)
        else:
            result[key] = quick
    return result


def each_with_path(log: Any, values: Any, path: Any = ()) -> None:
    """`tree.map_structure_with_path`, for `log_dict`, which needs no result."""
    if type(values) is dict and all(type(key) is str for key in values):
        for key in sorted(values):
            each_with_path(log, values[key], (*path, key))
    elif type(values) in NUMBERS or hasattr(values, "detach"):
        log(path, values)
    else:
        tree.map_structure_with_path(lambda inner, value: log((*path, *inner), value), values)
