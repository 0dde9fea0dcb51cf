"""What a policy remembers between steps. All of it travels in `state`, which starts as zeros."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from .graph import FLOAT, Graph, Value


class History:
    """The last `depth` values of something. Before an episode's first step they are `initial`."""

    def __init__(self, graph: Graph, shape: Sequence[int], depth: int, initial: Any = 0) -> None:
        self._graph, self._initial = graph, np.asarray(initial, FLOAT)
        self._slots = [graph.recall(shape) for _ in range(depth)]

    def ago(self, steps: int) -> Value:
        return self._shifted("Add", self._slots[steps - 1])

    def push(self, value: Value) -> None:
        """This step's value, which is one step ago at the next."""
        if self._slots:
            value = self._graph.reshape(self._graph.cast(value, FLOAT), self._slots[0].shape)
            newer = [self._shifted("Sub", value), *self._slots[:-1]]
            for slot, kept in zip(self._slots, newer, strict=True):
                self._graph.keep(slot, kept)

    def _shifted(self, kind: str, value: Value) -> Value:
        return self._graph.arithmetic(kind, value, self._initial) if self._initial.any() else value


def recent(graph: Graph, value: Value, count: int, repeat_first: bool = False) -> list[Value]:
    """`value` now, a step ago, and so on. Before the episode it is zero, or its first value."""
    history = History(graph, value.shape, count - 1)
    if not repeat_first or count == 1:
        history.push(value)
        return [value, *(graph.cast(history.ago(i), value.dtype) for i in range(1, count))]
    # Remember differences from the first value, which zeros then stand for.
    now = graph.cast(value, FLOAT)
    started, first_kept = graph.recall([1] * len(value.shape)), graph.recall(value.shape)
    fresh = graph.op("Sub", now, graph.op("Mul", now, started))
    first = graph.op("Add", fresh, first_kept)
    graph.keep(started, graph.arithmetic("Max", started, 1))
    graph.keep(first_kept, first)
    history.push(graph.op("Sub", now, first))
    earlier = (graph.op("Add", history.ago(i), first) for i in range(1, count))
    return [value, *(graph.cast(one, value.dtype) for one in earlier)]


def previous_reward(graph: Graph) -> Value:
    raw = graph.input("prev_reward", FLOAT, [])
    return raw if graph.reward_divisor == 1 else graph.arithmetic("Div", raw, graph.reward_divisor)
