"""How many updates a PyTorch optimizer has made. Unlike a metric, a checkpoint keeps this."""

from __future__ import annotations

from typing import Any


def of(optimizer: Any) -> int:
    return next((int(state.get("step", 0)) for state in optimizer.state.values()), 0)
