"""How the old API stack lays out an observation for its model.

A Dict's parts go in the alphabetical order of their keys. Stock Ray paired the sorted
parts of an observation with the unsorted parts of its space, and altered some plain
vectors. Weights that were trained that way need it, so their spaces carry a mark.
"""

from __future__ import annotations

import copy
import logging
from collections import OrderedDict
from collections.abc import Iterator
from typing import Any

import numpy as np
from gymnasium import spaces
from ray.util.debug import log_once

logger = logging.getLogger(__name__)

# In a policy's state. Stock Ray and 2.61.0 build 0 wrote no such key.
STATE_KEY = "stock_layout"


def is_stock(space: Any) -> bool:
    return bool(getattr(space, "_stock_layout", False))


def keys(space: Any) -> list[Any]:
    """The keys of a Dict space, in the order in which a model unpacks them."""
    return list(space.spaces) if is_stock(space) else sorted(space.spaces)


def values(space: Any, observation: Any) -> list[Any]:
    """The parts of a Dict observation, in the order in which they are written."""
    if is_stock(space) and isinstance(observation, OrderedDict):
        return list(observation.values())
    return [observation[key] for key in sorted(observation)]


def is_atari_memory(space: Any) -> bool:
    """Stock Ray rescales any 128 numbers as if they were the bytes of an Atari's memory."""
    return bool(space.shape == (128,) and (space.dtype == np.uint8 or is_stock(space)))


def as_trained(space: Any, state: dict[str, Any] | None) -> Any:
    """`space`, or a copy of it, with the layout that the policy in `state` was trained with."""
    stock = state.get(STATE_KEY, "policy_spec" in state) if state else is_stock(space)
    if stock == is_stock(space):
        return space
    space = copy.deepcopy(space)  # Several policies may share it.
    for part in _parts(space):
        part._stock_layout = stock
    if stock and _unsorted(space) and log_once("stock_layout"):
        logger.warning(
            "This checkpoint was trained when RLlib could swap the parts of a Dict observation "
            "whose keys are not in alphabetical order. It keeps that layout, so that it acts "
            "as before. Train anew if your model reads the parts by key."
        )
    return space


def needs_new_model(space: Any, state: dict[str, Any]) -> bool:
    """Whether a model built for `space` unpacks otherwise than the one in `state`."""
    return _unsorted(space) and as_trained(space, state) is not space


def differs_from_stock(space: Any) -> bool:
    """Whether stock Ray would give a model for `space` other numbers than we do."""
    if is_stock(space):
        return False
    raw = getattr(space, "original_space", space)
    rescaled = (p.shape == (128,) and not is_atari_memory(p) for p in _parts(raw) if p.shape)
    rounded = isinstance(raw, spaces.Box | spaces.MultiBinary) and space.dtype != raw.dtype
    return _unsorted(space) or any(rescaled) or (rounded and not space.is_bounded())


def filtered_space(space: Any, observation_filter: Any) -> Any:
    """The space that a policy sees, as a filter turns whole numbers into fractions."""
    whole = isinstance(space, spaces.Box | spaces.MultiBinary) and space.dtype.kind != "f"
    if observation_filter == "NoFilter" or not whole:
        return space
    fractions = spaces.Box(-np.inf, np.inf, space.shape, np.float32)
    fractions.original_space = space
    return fractions


def filtered(filter: Any, space: Any, observation: Any, update: bool) -> Any:
    """Stock Ray rounded the filter's answer to the type of the observation."""
    if not isinstance(space, spaces.Box | spaces.MultiBinary):
        return filter(observation, update=update)
    observation = np.asarray(observation, None if is_stock(space) else space.dtype)
    return filter(observation, update=update).astype(observation.dtype, copy=False)


def model_input(policy: Any, observation: Any) -> Any:
    """An observation, flattened unless it is already, and filtered. The filter learns nothing."""
    for connector in policy.agent_connectors["ObsPreprocessorConnector"]:
        if not connector.is_identity() and not _is_flat(connector._preprocessor, observation):
            observation = connector._preprocessor.transform(observation)
    for connector in policy.agent_connectors.connectors:
        if hasattr(connector, "filter"):
            observation = filtered(connector.filter, policy.observation_space, observation, False)
    return observation


def _is_flat(preprocessor: Any, observation: Any) -> bool:
    is_numbers = isinstance(observation, np.ndarray) or (
        isinstance(observation, list) and all(map(np.isscalar, observation))
    )
    if not is_numbers or np.shape(observation) != tuple(preprocessor.shape):
        return False
    raw = preprocessor._obs_space
    if raw.shape != np.shape(observation):
        return True
    return bool(raw.dtype.kind != "f" and np.asarray(observation).dtype.kind == "f")


def _unsorted(space: Any) -> bool:
    dicts = (part.spaces for part in _parts(space) if isinstance(part, spaces.Dict))
    return any(list(parts) != sorted(parts) for parts in dicts)


def _parts(space: Any) -> Iterator[Any]:
    yield space
    inner = [getattr(space, name, None) for name in ("original_space", "child_space")]
    if isinstance(space, spaces.Dict):
        inner += space.spaces.values()
    elif isinstance(space, spaces.Tuple):
        inner += space.spaces
    for part in inner:
        if part is not None:
            yield from _parts(part)
