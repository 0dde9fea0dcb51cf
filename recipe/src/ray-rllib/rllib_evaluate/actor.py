"""What every kind of actor has in common."""

from __future__ import annotations

import abc
import copy
from typing import Any, Self

import numpy as np
from gymnasium.spaces import Box, Dict, Tuple

from .errors import PolicyError
from .scaling import Scaling

LARGEST = float(np.finfo(np.float32).max)


class Actor(abc.ABC):
    """Gives the action that RLlib would send to the environment with `explore=False`."""

    id: str
    algorithm: str
    observation_space: Any
    action_space: Any
    reads_rewards = False
    scaling = Scaling()

    @abc.abstractmethod
    def reset(self) -> None:
        """Forget the last episode. Call it at the start of each."""

    def act(self, observation: Any, reward: float = 0.0, info: Any = None) -> Any:
        """`reward` and `info` are those that came with this raw observation."""
        observation = self.scaling.observation(conformed(self.observation_space, observation))
        reward = self.scaling.reward(reward)
        if fault := _fault("observation", observation) or _fault("reward", reward):
            return self._act_despite(fault, observation, reward, info or {})
        return self._act(observation, reward, info or {})

    def _act_despite(self, fault: str, observation: Any, reward: float, info: Any) -> Any:
        """A user's connector may clean the value, and a user's network may read a mask of -inf."""
        from .exported import ExportedActor

        refusal = f"{fault} is not finite in float32, so the policy gives no action."
        advice = "Mend its source, or replace such values, for example with numpy.nan_to_num."
        if isinstance(self, ExportedActor):  # It holds no user's connector.
            if _fault("observation", _without_masks(observation)) or _fault("reward", reward):
                raise PolicyError(f"{refusal} {advice}")
            return self._act(observation, reward, info)
        from ray.rllib._distro.learning.sampling.finite import NotFiniteError

        try:
            action = self._act(observation, reward, info)
            if _fault("action", action):
                raise NotFiniteError("The action is not finite either.")
        except NotFiniteError as error:
            self.reset()  # The connectors have already stored the value.
            raise PolicyError(f"{refusal} It has been reset. {advice}") from error
        return action

    @abc.abstractmethod
    def _act(self, observation: Any, reward: float, info: Any) -> Any: ...

    def scaled(self, scaling: Scaling) -> Self:
        """The same policy, with `scaling` in the place of the wrappers that it trained behind."""
        twin = self.twin()
        twin.scaling = scaling
        if scaling.raw_space is not None:
            twin.observation_space = scaling.raw_space
        return twin

    def twin(self) -> Self:
        """The same policy, for another agent or environment."""
        twin = copy.copy(self)
        twin.reset()
        return twin


def _fault(name: str, value: Any) -> str | None:
    """The first number that float32 cannot hold. It needs no Ray, as an exported file does not."""
    if isinstance(value, dict | tuple):
        parts = value.items() if isinstance(value, dict) else enumerate(value)
        return next(filter(None, (_fault(f"{name}[{key!r}]", part) for key, part in parts)), None)
    if isinstance(value, float | np.floating):
        return None if abs(float(value)) <= LARGEST else f"{name} = {value}"
    if not isinstance(value, np.ndarray) or value.dtype.kind != "f":
        return None
    if float(np.vdot(value, value)) < LARGEST:  # The quickest test for the usual case.
        return None
    for index in np.argwhere(~(np.abs(value, dtype=float) <= LARGEST)).tolist():
        return f"{name}{index or ''} = {value[tuple(index)]}"
    return None


def _without_masks(value: Any, is_part: bool = False) -> Any:
    """A mask is a part of an observation that holds only 0, 1 and -inf."""
    if isinstance(value, dict | tuple):
        parts = value.values() if isinstance(value, dict) else value
        return tuple(_without_masks(part, is_part=True) for part in parts)
    is_mask = is_part and np.size(value) > 1 and np.isin(value, (0, 1, -np.inf)).all()
    return None if is_mask else value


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
        if space.dtype.kind != "f" and (fault := _fault("value", np.asarray(value))):
            raise ValueError(f"{fault} is not finite")  # It would become some integer.
        array = np.array(value, space.dtype)
        return array if isinstance(space, Box) else array[()]
    except (LookupError, TypeError, ValueError) as error:
        raise PolicyError(
            f"This observation does not fit {space} ({type(error).__name__}: {error}). Give one "
            "observation, as the environment gave it in training."
        ) from error
