"""What every kind of actor has in common."""

from __future__ import annotations

import abc
import copy
from typing import Any, Self

import numpy as np
from gymnasium.spaces import Box, Dict, Tuple

from .errors import PolicyError


class Actor(abc.ABC):
    """Gives the action that RLlib would send to the environment with `explore=False`."""

    id: str
    algorithm: str
    observation_space: Any
    action_space: Any

    @abc.abstractmethod
    def reset(self) -> None:
        """Forget the last episode. Call it at the start of each."""

    def act(self, observation: Any, reward: float = 0.0, info: Any = None) -> Any:
        """`reward` and `info` are those that came with this raw observation."""
        return self._act(conformed(self.observation_space, observation), reward, info or {})

    @abc.abstractmethod
    def _act(self, observation: Any, reward: float, info: Any) -> Any: ...

    def twin(self) -> Self:
        """The same policy, for another agent or environment."""
        twin = copy.copy(self)
        twin.reset()
        return twin


def conformed(space: Any, value: Any) -> Any:
    """A copy, as a sensor may reuse its array, with lists turned into the space's arrays."""
    try:
        if isinstance(space, Dict):
            return {key: conformed(space[key], value[key]) for key in space}
        if isinstance(space, Tuple):
            return tuple(conformed(*pair) for pair in zip(space, value, strict=True))
        if space.shape is None:
            return copy.deepcopy(value)
        if np.shape(value) != space.shape:
            raise ValueError(f"it has the shape {np.shape(value)}")
        array = np.array(value, space.dtype)
        return array if isinstance(space, Box) else array[()]
    except (LookupError, TypeError, ValueError) as error:
        raise PolicyError(
            f"This observation does not fit {space} ({type(error).__name__}: {error}). Give one "
            "observation, as the environment gave it in training."
        ) from error
