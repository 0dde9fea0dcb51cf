"""Gives recorded values the structure, shape and type of a space. Files keep none of the three."""

from __future__ import annotations

import contextlib
from typing import Any

import numpy as np
import tree
from gymnasium import spaces
from ray.rllib.utils.compression import unpack_if_needed

# What comes of a value of another structure, or of text that was not packed.
UNREADABLE = (ValueError, TypeError, LookupError, RuntimeError)


def stacked(values: Any) -> Any:
    """Arrow gives nested lists as arrays of arrays."""
    found = np.asarray(values)
    return np.stack([stacked(value) for value in found]) if found.dtype == object else found


def fitted(values: Any, space: Any) -> Any:
    """One array for each part of the space, with a row for each value. None if they do not fit."""
    try:
        return _fitted([unpack_if_needed(value) for value in values], space)
    except UNREADABLE:
        return None


def _fitted(values: list[Any], space: Any) -> Any:
    if isinstance(space, spaces.Dict):
        return {key: _fitted([v[key] for v in values], part) for key, part in space.items()}
    if isinstance(space, spaces.Tuple):
        parts = zip(zip(*values, strict=True), space, strict=True)
        return tuple(_fitted(list(column), part) for column, part in parts)
    found = stacked(values).reshape(len(values), *space.shape)
    cast = found.astype(space.dtype)
    if cast.dtype.kind != "f" and np.any(cast != found):
        raise ValueError("They are not whole numbers of that type.")
    return cast


def rows(struct: Any, index: Any) -> Any:
    return tree.map_structure(lambda column: column[index], struct)


def joined(structs: list[Any]) -> Any:
    return tree.map_structure(lambda *columns: np.concatenate(columns), *structs)


def misfit(what: str, values: Any, space: Any, way_out: str) -> ValueError:
    first = values[0]
    with contextlib.suppress(*UNREADABLE):
        first = unpack_if_needed(first)
    return ValueError(f"The recorded {what}, such as {first!r:.200}, do not fit {space}. {way_out}")
