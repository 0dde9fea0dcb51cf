"""The chunks of an unfinished episode, which an env runner keeps for that episode's metrics."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from ray.rllib.callbacks.callbacks import RLlibCallback

# Beyond this, only their totals are kept. Shorter episodes are added up in stock Ray's order.
MOST_STEPS = 10_000


@dataclass
class _Totals:
    """Stands for many chunks. It has all that `get_metrics` reads of one."""

    agent_id: Any = None
    module_id: Any = None
    steps: int = 0
    reward: float = 0.0
    seconds: float = 0.0
    agent_episodes: dict[Any, _Totals] = field(default_factory=dict)

    def add(self, chunk: Any) -> None:
        self.steps += len(chunk)
        self.reward += float(chunk.get_return())
        self.seconds += chunk.get_duration_s()
        for agent, own in getattr(chunk, "agent_episodes", {}).items():
            self.agent_episodes.setdefault(agent, _Totals(own.agent_id, own.module_id)).add(own)

    def __len__(self) -> int:
        return self.steps

    def get_return(self) -> float:
        return self.reward

    def get_duration_s(self) -> float:
        return self.seconds


class EarlierChunks(list[Any]):
    def __init__(self, runner: Any) -> None:
        super().__init__()
        self._are_read = _has_a_callback_for_ends(runner)
        self._steps = 0

    def append(self, chunk: Any) -> None:
        if self._steps > MOST_STEPS and not self._are_read:
            totals = _Totals()
            for earlier in self:
                totals.add(earlier)
            self[:], self._steps = [totals], 0
        self._steps += len(chunk)
        super().append(chunk)


def _has_a_callback_for_ends(runner: Any) -> bool:
    """`on_episode_end` is given the chunks themselves."""
    methods = (getattr(it.on_episode_end, "__func__", None) for it in runner._callbacks)
    return bool(runner.config.callbacks_on_episode_end) or any(
        method is not RLlibCallback.on_episode_end for method in methods
    )
