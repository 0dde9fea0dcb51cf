"""Finds a number that a float32 network cannot take, and says where it is."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
from ray.rllib._distro.learning.sampling import final_errors

LARGEST = float(np.finfo(np.float32).max)


class NotFiniteError(ValueError):
    """A reward or an observation is NaN, infinite, or too large for float32."""


class Flaw(NamedTuple):
    what: str
    place: str
    value: float

    def error(self, source: str = "") -> NotFiniteError:
        beyond = ", which overflows float32" if np.isfinite(self.value) else ""
        message = (
            f"The {self.what}{source} is not finite: {self.what}{self.place} = {self.value}"
            f"{beyond}. Nothing has learned from it or acted on it. Mend its source, or replace "
            "such values in a wrapper or a connector, for example with numpy.nan_to_num(x, "
            "posinf=..., neginf=...)."
        )
        return final_errors.marked(NotFiniteError(message))


def surely(value: Any) -> bool:
    """The quick test for every step. It also doubts numbers that are merely huge."""
    if isinstance(value, np.ndarray):
        if value.dtype.kind == "f":
            return float(np.vdot(value, value)) < LARGEST
        return value.dtype.kind != "O" or all(map(surely, value.flat))
    if isinstance(value, (float, np.floating)):  # A tuple is quicker than a union.
        return -LARGEST <= float(value) <= LARGEST
    if isinstance(value, dict):
        return all(map(surely, value.values()))
    if isinstance(value, (tuple, list)):
        return all(map(surely, value))
    if hasattr(value, "is_floating_point") and value.is_floating_point():  # PyTorch's tensor.
        return abs(float(value.detach().sum())) <= LARGEST
    return True


def _arrays(value: Any, place: str) -> Iterator[tuple[str, Any]]:
    if isinstance(value, Mapping):
        for key, part in value.items():
            yield from _arrays(part, f"{place}[{key!r}]")
    elif isinstance(value, list) and all(isinstance(part, int | float) for part in value):
        yield place, np.array(value, float)
    elif isinstance(value, tuple | list) or (isinstance(value, np.ndarray) and value.dtype == "O"):
        for index, part in enumerate(value):
            yield from _arrays(part, f"{place}[{index}]")
    elif not surely(value):
        yield place, np.asarray(value.detach().cpu() if hasattr(value, "detach") else value)


def _without_mask(array: Any, actions: int) -> Any:
    """A mask holds only 0, 1 and -inf. It is a whole array, or one end of a flat observation."""
    array = array.copy()
    ends = [array[:actions], array[-actions:]] if actions and array.ndim == 1 else []
    for part in (array, *ends):
        if part.size > 1 and np.isin(part, (0, 1, -np.inf)).all():
            part[...] = 0
    return array


def flaw(what: str, value: Any, masked_actions: int | None = None) -> Flaw | None:
    """The first one. With `masked_actions`, their number or 0, a mask of -inf is none."""
    for place, array in _arrays(value, ""):
        judged = array if masked_actions is None else _without_mask(array, masked_actions)
        if len(wrong := np.argwhere(~(np.abs(judged, dtype=float) <= LARGEST))):
            index = tuple(wrong[0].tolist())
            return Flaw(what, place + (str(list(index)) if index else ""), float(array[index]))
    return None


def flaw_in_batch(columns: Any, masks: bool) -> Flaw | None:
    """Masks may lie anywhere in a batch, so `masks` lets every -inf of an observation pass."""
    for column, what in ("rewards", "reward"), ("obs", "observation"), ("new_obs", "observation"):
        # `dict.get`, as a SampleBatch notes which columns are read.
        for place, array in _arrays(dict.get(columns, column), ""):
            if masks and what == "observation":
                array = np.where(array == -np.inf, 0, array)
            if found := flaw(what, array):
                return found._replace(place=f"s{place}{found.place}")
    return None


def count_of(action_space: Any) -> int:
    """How long a mask of these actions is, or 0 if that is not known."""
    return int(np.sum(getattr(action_space, "nvec", getattr(action_space, "n", 0))))
