"""What a setting that the API stack does not read asks of one that it does."""

from __future__ import annotations

import enum
from collections.abc import Iterator
from typing import Any, NamedTuple


class IfSet(enum.Enum):
    """What happens if the program has given the target another value."""

    REFUSE = enum.auto()
    KEEP = enum.auto()
    REPLACE = enum.auto()


class Wish(NamedTuple):
    source: str
    target: str
    value: Any
    if_set: IfSet = IfSet.REFUSE
    # Stock Ray stops at this source, so it is cleared afterwards, and the wish is never undone.
    for_good: bool = False


class Impossible(NamedTuple):
    source: str
    counterpart: str | None = None


Wishes = Iterator[Wish | Impossible]


def moved(source: str, targets: dict[str, Any], left: Any = None) -> Wishes:
    for target, value in targets.items():
        yield Wish(source, target, value, for_good=True)
    yield Wish(source, source, left, IfSet.REPLACE, for_good=True)
