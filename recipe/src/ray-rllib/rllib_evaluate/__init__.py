"""Acts with a trained policy, from a checkpoint or an exported file, and starts no Ray."""

from __future__ import annotations

import os
from collections.abc import Iterable
from typing import TYPE_CHECKING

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
) -> Actor:
    """An actor, with `reset()` and `act(observation, reward=0.0)`. Raises PolicyError.

    A checkpoint is a pickle, so opening it runs code. `policy` and `agent` choose among
    several, and `imports` names modules or Python files to import first.
    """
    from . import sources

    source = sources.find(checkpoint_or_onnx)
    sources.import_all(imports)
    return sources.actor(source, policy, agent)
