"""Which values of an observation are scaled, and how.

A table has three rows, each of the observation's shape or one that broadcasts to it: whether a
value is a byte, and the centre and radius of its bounds if they are far from zero. The table is
stored with the weights, so weights without one get their observations as they are.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import tree
from gymnasium import spaces

SETTING = "scale_observations"
KEY = "observation_scaling"  # Among the weights.
_MARK = "_observation_scaling"  # On a flattened space, which has lost its parts' types and bounds.
# From here on, every value saturates the first layer, whatever its place between the bounds.
FAR = 10
# No image that has been standardised has a larger value.
_STANDARDISED = 16


class Kinds(NamedTuple):
    """What a table holds. It is known beforehand, so that a traced network need not branch."""

    has_bytes: bool
    has_far: bool

    @classmethod
    def of(cls, table: Any) -> Kinds:
        return cls(bool(table[0].any()), bool(table[1].any()))


def neutral(shape: Sequence[int]) -> Any:
    return np.stack([np.zeros(shape), np.zeros(shape), np.ones(shape)]).astype(np.float32)


def for_space(space: Any) -> Any:
    """None if the space needs no scaling."""
    if hasattr(space, _MARK) or not isinstance(space, spaces.Box):
        return getattr(space, _MARK, None)
    low, high = space.low.astype(np.float64), space.high.astype(np.float64)
    is_byte = (low == 0) & (high == 255) & (space.dtype == np.uint8)
    with np.errstate(all="ignore"):
        distance, width = np.maximum(low, -high), high - low
        is_far = (distance >= FAR) & (width <= distance)
        centre = np.where(is_far, low + width / 2, 0)
    if not (is_byte.any() or is_far.any()):
        return None
    table = np.stack([is_byte, centre, np.where(is_far & (width > 0), width / 2, 1)])
    first = table[(slice(None), *[slice(1)] * low.ndim)]
    return (first if (table == first).all() else table).astype(np.float32)


def joined(
    parts: Sequence[Any], size_of: Callable[[Any], int], table_of: Callable[[Any], Any] = for_space
) -> Any:
    """For the spaces `parts`, flattened and laid end to end."""
    found = list(map(table_of, parts))
    if all(table is None for table in found):
        return None
    rows = [
        neutral([size_of(part)]) if table is None else np.broadcast_to(table, (3, *part.shape))
        for part, table in zip(parts, found, strict=True)
    ]
    return np.concatenate([table.reshape(3, -1) for table in rows], axis=1)


def marking(recompute: Callable[..., Any]) -> Callable[..., Any]:
    """For `FlattenObservations.recompute_output_observation_space`."""

    @functools.wraps(recompute)
    def marked(self: Any, *arguments: Any, **keywords: Any) -> Any:
        space, struct = recompute(self, *arguments, **keywords), self._input_obs_base_struct
        pairs = [(space, struct)]
        if self._multi_agent:
            pairs = [(space[agent], struct[agent]) for agent in self._agent_ids or space]
        for flat, nested in pairs:
            if (table := joined(tree.flatten(nested), spaces.flatdim)) is not None:
                setattr(flat, _MARK, table)
        return space

    return marked


def in_torch(seen: Any, table: Any, kinds: Kinds) -> Any:
    import torch

    is_float = seen.is_floating_point()
    return _scaled(torch, torch.amax, seen if is_float else seen.float(), is_float, table, kinds)


def in_tensorflow(seen: Any, table: Any, kinds: Kinds) -> Any:
    import tensorflow as tf

    is_float = tf.as_dtype(seen.dtype).is_floating
    return _scaled(tf, tf.reduce_max, tf.cast(seen, tf.float32), is_float, table, kinds)


def _scaled(library: Any, top: Any, seen: Any, was_float: bool, table: Any, kinds: Kinds) -> Any:
    """A wrapper or a connector may have scaled the values, and left the space as it was.

    Such values are told from raw ones, and left alone, as are the zeros that pad an episode.
    """
    is_byte, centre, radius = table[0], table[1], table[2]
    if kinds.has_bytes:
        if was_float:
            largest = library.abs(seen) * is_byte
            fraction = largest - library.floor(largest)
            if axes := tuple(range(1 - len(table.shape), 0)):
                largest, fraction = top(largest, axes, True), top(fraction, axes, True)
            are_raw = largest > library.where(fraction > 0, float(_STANDARDISED), 1.0)
            is_byte = is_byte * library.where(are_raw, 1.0, 0.0)
        seen = seen / (1 + 254 * is_byte)
    if kinds.has_far:
        moved = seen - centre
        seen = library.where(library.abs(moved) < library.abs(seen), moved / radius, seen)
    return seen
