"""rllib-doctor: checks an installation of RLlib, and says how to fix what is wrong.

Only probe.py imports Ray or a framework, in a process of its own, so the report comes
out even when they crash.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, Literal

from .commands import runnable


@dataclass(frozen=True)
class Check:
    name: str
    status: Literal["ok", "warning", "failed", "skipped"]
    summary: str
    fix: str | None = None
    data: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        object.__setattr__(self, "fix", self.fix and runnable(self.fix))
