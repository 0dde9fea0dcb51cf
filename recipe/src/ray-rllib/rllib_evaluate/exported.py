"""An actor for a file of rllib-export."""

from __future__ import annotations

import json
import os
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import tree
from gymnasium import spaces

from .actor import Actor
from .env_memory import Remembered
from .errors import PolicyError, explained
from .scaling import Scaling

FORMAT_VERSION = 1


def session_for(model: bytes | Path) -> Any:
    if not find_spec("onnxruntime"):
        raise PolicyError(
            "An exported file needs onnxruntime. Run `conda install onnxruntime`, or use pip."
        )
    # PyPI's build would report to its maker.
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    source = model if isinstance(model, bytes) else str(model)
    return onnxruntime.InferenceSession(source, options, ["CPUExecutionProvider"])


def input_types(session: Any) -> dict[str, Any]:
    def of(text: str) -> Any:
        name = text.removeprefix("tensor(").removesuffix(")")
        return np.dtype("float32" if name == "float" else name)

    return {tensor.name: of(tensor.type) for tensor in session.get_inputs()}


def name_of(prefix: str, path: tuple[Any, ...]) -> str:
    return ".".join([prefix, *map(str, path)])


def named(prefix: str, nested: Any) -> dict[str, Any]:
    """The leaves of an observation or an action, by names such as obs.arm.0."""
    return {name_of(prefix, path): leaf for path, leaf in tree.flatten_with_path(nested)}


def _space(described: dict[str, Any]) -> Any:
    kind = described["type"]
    if kind == "Dict":
        return spaces.Dict({key: _space(inner) for key, inner in described["spaces"].items()})
    if kind == "Tuple":
        return spaces.Tuple(map(_space, described["spaces"]))
    shape, dtype = tuple(described["shape"]), described["dtype"]
    if kind == "MultiBinary":
        return spaces.MultiBinary(shape)
    if kind != "Box":
        return getattr(spaces, kind)(described["n"], start=described["start"])
    low, high = (np.broadcast_to(np.array(described[end], float), shape) for end in ("low", "high"))
    low, high = np.where(np.isnan(low), -np.inf, low), np.where(np.isnan(high), np.inf, high)
    return spaces.Box(low.astype(dtype), high.astype(dtype), shape, dtype)


def _assembled(space: Any, name: str, outputs: dict[str, Any]) -> Any:
    if isinstance(space, spaces.Dict):
        return {key: _assembled(space[key], f"{name}.{key}", outputs) for key in space}
    if isinstance(space, spaces.Tuple):
        return tuple(_assembled(part, f"{name}.{i}", outputs) for i, part in enumerate(space))
    action = outputs[name].astype(space.dtype)[0]
    # A float32 file's bounds are rounded.
    is_rounded = outputs[name].dtype != space.dtype
    return np.clip(action, space.low, space.high) if is_rounded else action


class ExportedActor(Actor):
    def __init__(self, model: bytes | Path, policy: str | None = None) -> None:
        name = model if isinstance(model, Path) else "The model"
        with explained(f"{name} is no file of rllib-export", "Copy or export it again."):
            self._session = session_for(model)
            metadata = self._session.get_modelmeta().custom_metadata_map
            if int(metadata["format_version"]) > FORMAT_VERSION:
                raise PolicyError(f"A later rllib-export wrote {name}. Update these packages.")
            self.id, self.algorithm = metadata["policy"], metadata["algorithm"]
            self.observation_space = _space(json.loads(metadata["observation_space"]))
            self.action_space = _space(json.loads(metadata["action_space"]))
            self.environment = Remembered.from_metadata(metadata)
            self._normalized = json.loads(metadata.get("normalized", "{}"))
        if policy is not None and str(policy) != self.id:
            raise PolicyError(f"{name} holds only the policy '{self.id}'. Drop --policy.")
        self._types = input_types(self._session)
        self._outputs = [tensor.name for tensor in self._session.get_outputs()]
        self.reset()

    def suited_to(self, env: Any) -> Actor:
        """The file has taken the place of the environment's normalising wrappers."""
        if not self._normalized:
            return self
        from . import normalizing

        if self._normalized["observations"]:
            normalizing.pass_observations_through(env)
        # The returns are then in the checkpoint's unit, but the file reads raw rewards.
        rewards = self._normalized["rewards"]
        if rewards and not normalizing.freeze_in(env, rewards):
            return self.scaled(Scaling(reward_divisor=1 / normalizing.deviation(rewards[0])))
        return self

    def reset(self) -> None:
        states = (tensor for tensor in self._session.get_inputs() if tensor.name == "state")
        self._state = next((np.zeros(state.shape[1]) for state in states), None)

    def act(self, observation: Any, reward: float = 0.0, info: Any = None) -> Any:
        if isinstance(observation, dict):  # The file knows every key as text.
            observation = {str(key): value for key, value in observation.items()}
        return super().act(observation, reward, info)

    def _act(self, observation: Any, reward: float, info: Any) -> Any:
        given = named("obs", observation) | {"state": self._state, "prev_reward": reward}
        feed = {name: np.array([given[name]], dtype) for name, dtype in self._types.items()}
        outputs = dict(zip(self._outputs, self._session.run(self._outputs, feed), strict=True))
        self._state = outputs.get("next_state", [None])[0]
        return _assembled(self.action_space, "action", outputs)
