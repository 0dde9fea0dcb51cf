"""What frozen normalising wrappers do to an observation and a reward."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Scaling:
    """With the defaults, it changes nothing."""

    raw_space: Any = None
    mean: Any = None
    deviation: Any = None
    reward_divisor: float = 1.0

    def observation(self, raw: Any) -> Any:
        if self.mean is None:
            return raw
        with np.errstate(over="ignore"):  # The actor refuses what float32 cannot hold.
            return np.asarray((raw - self.mean) / self.deviation, np.float32)

    def reward(self, raw: float) -> float:
        return raw if self.reward_divisor == 1 else raw / self.reward_divisor
