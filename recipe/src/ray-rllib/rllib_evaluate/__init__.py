"""Acts with a trained policy, from a checkpoint or an exported file, and starts no Ray."""

from __future__ import annotations

import os
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from .errors import PolicyError

if TYPE_CHECKING:
    from .actor import Actor

__all__ = ["PolicyError", "load"]


def load(
    checkpoint_or_onnx: str | os.PathLike[str],
    policy: str | None = None,
    *,
    agent: object = None,
    imports: Iterable[str] = (),
    best: bool = False,
    env: Any = None,
) -> Actor:
    """An actor, with `reset()` and `act(observation, reward=0.0)`. Raises PolicyError.

    A checkpoint is a pickle, so opening it runs code. `policy` and `agent` choose among
    several, and `imports` names modules or Python files to import first. `best` takes the best
    trial of a sweep.

    The actor takes raw observations, also if it was trained behind NormalizeObservation. With
    `env`, it takes those of that environment instead, whose normalising wrappers are set to suit.
    """
    from . import sources

    source = sources.find(checkpoint_or_onnx, best)
    sources.import_all(imports)
    return sources.actor(source, policy, agent, env)
