"""The priorities of a replay buffer's steps, in arrays that take memory only as they fill."""

from __future__ import annotations

import mmap
from array import array
from typing import Any

import numpy as np
from ray.rllib.execution.segment_tree import MinSegmentTree, SumSegmentTree

BLOCK = 64


def untouched_zeros(count: int, dtype: type) -> Any:
    """`np.zeros` would ask for huge pages, and so take 2 MB at a time."""
    memory = mmap.mmap(-1, count * np.dtype(dtype).itemsize, flags=mmap.MAP_PRIVATE)
    return np.frombuffer(memory, dtype)


def nodes_for(capacity: int) -> int:
    return 2 * int(2 ** np.ceil(np.log2(capacity)))


class Priorities:
    """Each step has a node. They are handed out and drawn as with RLlib's segment trees."""

    def __init__(self, capacity: int) -> None:
        self.size = nodes_for(capacity)
        blocks = -(-self.size // BLOCK)
        self.values = untouched_zeros(blocks * BLOCK, np.float64)
        self._sums, self._least = np.zeros(blocks), np.full(blocks, np.inf)
        self._blocks_used = 0
        self.freed, self.next_fresh = array("I"), 0

    def take(self, count: int) -> Any:
        reused = [self.freed.pop() for _ in range(min(count, len(self.freed)))]
        first, self.next_fresh = self.next_fresh, self.next_fresh + count - len(reused)
        return np.array([*reused, *range(first, self.next_fresh)], np.intp)

    def release(self, nodes: Any) -> None:
        self.freed.extend(nodes.tolist())
        self.set(nodes, 0.0)

    def free_nodes(self) -> list[int]:
        return [*reversed(self.freed), *range(self.next_fresh, self.size)]

    def set_free_nodes(self, nodes: list[int]) -> None:
        self.freed, self.next_fresh = array("I", reversed(nodes)), self.size

    def set(self, nodes: Any, values: Any) -> None:
        self.values[nodes] = values
        blocks = np.unique(nodes // BLOCK) if len(nodes) > 4 * BLOCK else nodes // BLOCK
        rows = self.values.reshape(-1, BLOCK)[blocks]
        self._sums[blocks] = rows.sum(1)
        rows[rows == 0] = np.inf
        self._least[blocks] = rows.min(1)
        self._blocks_used = max(self._blocks_used, int(blocks.max(initial=-1)) + 1)

    def draw(self, shares: Any, steps: int, beta: float) -> tuple[Any, Any]:
        """The node at each share of all priority, and its importance weight."""
        ends = self._sums[: self._blocks_used].cumsum()
        total = ends[-1]
        if not 0 < total < np.inf:
            raise ValueError(
                f"The priorities of the replay buffer add up to {total}. If it is not empty, the "
                "TD errors are no longer finite: check the rewards, or lower the learning rate."
            )
        # Rounding must never carry a draw past the last node that is in use.
        wanted = np.minimum(shares * total, np.nextafter(total, 0))
        blocks = ends.searchsorted(wanted, "right")
        wanted -= np.where(blocks > 0, ends[blocks - 1], 0)
        inner = self.values.reshape(-1, BLOCK)[blocks].cumsum(1)
        wanted = np.minimum(wanted, np.nextafter(inner[:, -1], 0))
        nodes = blocks * BLOCK + (inner > wanted[:, None]).argmax(1)
        heaviest = (self._least[: self._blocks_used].min() / total * steps) ** -beta
        return nodes, (self.values[nodes] / total * steps) ** -beta / heaviest

    def as_trees(self) -> tuple[SumSegmentTree, MinSegmentTree]:
        trees = SumSegmentTree(self.size), MinSegmentTree(self.size)
        for segments, combine in zip(trees, (np.add, np.minimum), strict=True):
            level = self.values[: self.size]
            level = np.where(level == 0, segments.neutral_element, level)
            while len(level):
                used = np.flatnonzero(level != segments.neutral_element).max(initial=-1) + 1
                segments.value[len(level) : len(level) + used] = level[:used].tolist()
                level = combine(level[:-1:2], level[1::2])
        return trees
