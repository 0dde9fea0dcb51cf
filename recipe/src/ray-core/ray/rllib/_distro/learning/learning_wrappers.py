"""Finds the wrappers of an environment that learn statistics, which no checkpoint holds."""

from __future__ import annotations

import logging
import re
from collections.abc import Iterator
from typing import Any

import gymnasium as gym

logger = logging.getLogger(__name__)

# The exporter looks for these words in a checkpoint's config.
OBSERVATIONS = (
    "NormalizeObservation learns statistics that no checkpoint holds, so a restored or exported "
    "policy sees other numbers than it was trained on, and acts badly. Remove that wrapper, and "
    "train with the MeanStdFilter connector: `env_runners(env_to_module_connector=lambda *_: "
    "MeanStdFilter())`, or on the old API stack `env_runners(observation_filter='MeanStdFilter')`."
)
REWARDS = (
    "NormalizeReward learns statistics that no checkpoint holds, so a resumed run sees rewards "
    "of another size. Scale them by a constant instead, with gymnasium.wrappers.TransformReward."
)
_WARNINGS = {"NormalizeObservation": OBSERVATIONS, "NormalizeReward": REWARDS}
_LONGEST_WAIT_SECONDS = 10


def layers(env: Any) -> Iterator[Any]:
    """An environment, and all that it wraps."""
    pending, seen = [env], set()
    while pending:
        if (layer := pending.pop()) is not None and id(layer) not in seen:
            seen.add(id(layer))
            yield layer
            for name in ("env", "envs", "par_env", "aec_env"):
                inner = getattr(layer, "__dict__", {}).get(name)
                pending += inner if isinstance(inner, list) else [inner]


def _warnings_for(runner: Any) -> list[str]:
    names = set()
    for layer in layers(getattr(runner, "env", None)):
        names |= {base.__name__ for base in type(layer).__mro__}
        if isinstance(layer, gym.vector.AsyncVectorEnv):  # Its envs are in other processes.
            names |= set(re.findall(r"\w+", layer.call("__str__")[0]))
    return [warning for name, warning in _WARNINGS.items() if name in names]


def warn(algorithm: Any) -> None:
    if not (runners := algorithm.env_runner_group):
        return
    found = [_warnings_for(runners.local_env_runner)]
    if getattr(runners.local_env_runner, "env", None) is None:
        found += runners.foreach_env_runner(
            _warnings_for,
            local_env_runner=False,
            remote_worker_ids=runners.healthy_worker_ids()[:1],
            timeout_seconds=_LONGEST_WAIT_SECONDS,
        )
    # The config is frozen by now, and may come from a run with another environment.
    vars(algorithm.config).pop("_learning_wrappers", None)
    if warnings := max(found, key=len):
        vars(algorithm.config)["_learning_wrappers"] = warnings
    for warning in warnings:
        logger.warning(warning)
