"""Finds the normalising wrappers of an environment, and what lies between them and the policy."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from itertools import takewhile
from typing import Any

import gymnasium as gym
from gymnasium.wrappers import vector

# Each kind is named after the attribute that holds its statistics.
OBSERVATIONS, REWARDS = "obs_rms", "return_rms"
_CLASSES = {
    OBSERVATIONS: (gym.wrappers.NormalizeObservation, vector.NormalizeObservation),
    REWARDS: (gym.wrappers.NormalizeReward, vector.NormalizeReward),
}
# What these attributes hold is followed even if it is not Gymnasium's, as PettingZoo's is not.
_USUAL_NAMES = ("env", "envs", "par_env", "aec_env")


def paths(env: Any) -> Iterator[tuple[Any, ...]]:
    """For `env` and all that it holds, the layers from `env` down to it. The outermost is first."""
    pending, seen = [(env,)], set()
    while pending:
        path: tuple[Any, ...] = pending.pop()
        if id(path[-1]) not in seen:
            seen.add(id(path[-1]))
            yield path
            pending += [(*path, inner) for inner in reversed(list(_held_by(path[-1])))]


def _held_by(layer: Any) -> Iterator[Any]:
    for name, value in list(getattr(layer, "__dict__", {}).items()):
        parts = value.values() if isinstance(value, dict) else value
        parts = parts if isinstance(value, dict | list | tuple) else [value]
        yield from parts if name in _USUAL_NAMES else takewhile(_is_env, parts)


def _is_env(value: Any) -> bool:
    return isinstance(value, gym.Env | gym.vector.VectorEnv)


def of(env: Any) -> list[Any]:
    return [path[-1] for path in paths(env)]


def kind_of(layer: Any) -> str:
    """Empty for a layer that does not normalise."""
    return next((kind for kind, classes in _CLASSES.items() if isinstance(layer, classes)), "")


def normalizing_method(normalizer: Any) -> str:
    return "observations" if isinstance(normalizer, gym.vector.VectorEnv) else "observation"


def is_gymnasiums(layer: Any, methods: Iterable[str] = ("step", "reset")) -> bool:
    functions = (getattr(type(layer), name, None) for name in methods)
    return all(getattr(it, "__module__", "").startswith("gymnasium.") for it in functions)


def alters(layer: Any, kind: str) -> bool:
    """Whether it is made to change the observations or the rewards that pass through it."""
    if kind == REWARDS:
        made_for_it = gym.RewardWrapper | gym.vector.VectorRewardWrapper
        return isinstance(layer, made_for_it) or kind_of(layer) == REWARDS
    with_a_memory = gym.wrappers.FrameStackObservation | gym.wrappers.MaxAndSkipObservation
    made_for_it = gym.ObservationWrapper | gym.vector.VectorObservationWrapper
    return isinstance(layer, made_for_it | with_a_memory)
