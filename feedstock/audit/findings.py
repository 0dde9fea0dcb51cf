from __future__ import annotations

from dataclasses import dataclass, field


@dataclass
class Findings:
    """Any problem fails the build; notes say what was checked."""

    problems: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
