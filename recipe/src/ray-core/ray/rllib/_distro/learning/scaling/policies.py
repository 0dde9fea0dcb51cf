"""Scales the observations of the old API stack, as they enter a policy's model.

The tables are no variables of the model, which are all trained and averaged. They are the last
entry of the policy's weights.
"""

from __future__ import annotations

import contextlib
import copy
from collections.abc import Iterator
from typing import Any

import numpy as np
import tree
from gymnasium import spaces
from ray.rllib._distro import own_code
from ray.rllib._distro.learning import flat_layout
from ray.rllib._distro.learning.scaling import tables
from ray.rllib.models import modelv2, preprocessors
from ray.rllib.utils.spaces.space_utils import get_base_struct_from_space

_MODEL_CONFIGS = ("model", "policy_model_config", "q_model_config")


class Scaling:
    """All the models of one policy share it."""

    def __init__(self, found: list[Any], is_on: bool) -> None:
        """`found` has a table, or None, for each part in which the observations arrive."""
        self._layout = [it if it is None else (it.shape, tables.Kinds.of(it)) for it in found]
        self.neutral = _end_to_end([tables.neutral(it.shape[1:]) for it in found if it is not None])
        self.values: Any = _end_to_end([it for it in found if it is not None]) if is_on else None
        self.variable: Any = None  # For TensorFlow, which may have traced the model already.

    def fill(self, restored: Any, seen: Any, model: Any) -> None:
        """Sets the observations in the input of `forward`, as `ModelV2.__call__` does."""
        if self.values is None and self.variable is None:
            return
        parts = tree.unflatten_as(seen, list(self._parts(tree.flatten(seen), model.framework)))
        restored["obs"] = restored["obs_flat"] = parts
        if not model.model_config.get("_disable_preprocessor_api"):
            space, framework = model.obs_space, model.framework
            restored["obs"] = modelv2.restore_original_dimensions(parts, space, framework)
            if len(parts.shape) > 2:
                restored["obs_flat"] = modelv2.flatten(parts, framework)

    def _parts(self, parts: list[Any], framework: str) -> Iterator[Any]:
        end = 0
        for part, layout in zip(parts, self._layout, strict=True):
            if layout is None:
                yield part
                continue
            shape, kinds = layout
            start, end = end, end + int(np.prod(shape))
            if framework == "torch":
                import torch

                table = torch.as_tensor(self.values[start:end].reshape(shape), device=part.device)
                yield tables.in_torch(part, table, kinds)
            else:
                import tensorflow as tf

                values = self.values if self.variable is None else self.variable
                yield tables.in_tensorflow(part, tf.reshape(values[start:end], shape), kinds)


def _end_to_end(found: list[Any]) -> Any:
    return np.concatenate([table.ravel() for table in found])


def of(policy: Any) -> Scaling | None:
    return getattr(getattr(policy, "model", None), "_observation_scaling", None)


def entry(policy: Any) -> list[Any]:
    """What the policy's weights hold besides its variables: one array, or none."""
    scaling = of(policy)
    return [] if scaling is None or scaling.values is None else [scaling.values.copy()]


def start(policy: Any) -> None:
    """For a policy whose model has just been built, and has not been called."""
    if of(policy) is not None or not _has_default_model(policy):
        return
    found = _tables_for(policy.observation_space)
    if all(table is None for table in found):
        return
    is_on = policy.config.get(tables.SETTING, False)
    scaling = Scaling(found, is_on)
    # In graph mode, any further operation would change what a seed draws.
    if policy.framework == "tf2" or (policy.framework == "tf" and is_on):
        import tensorflow as tf

        first = scaling.values if is_on else scaling.neutral
        scaling.variable = tf.Variable(first, trainable=False, name=tables.KEY)
    targets = getattr(policy, "target_models", {}).values()
    towers = getattr(policy, "model_gpu_towers", ())
    for model in (policy.model, getattr(policy, "target_model", None), *towers, *targets):
        if model is not None:
            model._observation_scaling = scaling
    _keep_with_the_weights(policy, scaling)


def _has_default_model(policy: Any) -> bool:
    model, config = getattr(policy, "model", None), policy.config
    if not isinstance(model, modelv2.ModelV2) or policy.framework not in ("torch", "tf", "tf2"):
        return False
    return (
        all(own_code.is_rllibs(it) for it in type(model).__mro__ if issubclass(it, modelv2.ModelV2))
        and not any((config.get(name) or {}).get("custom_model") for name in _MODEL_CONFIGS)
        and config.get("observation_filter", "NoFilter") == "NoFilter"
    )


def _tables_for(space: Any) -> list[Any]:
    if not hasattr(space, "original_space"):
        return list(map(tables.for_space, tree.flatten(get_base_struct_from_space(space))))

    def size_of(part: Any) -> int:
        # A copy, because a preprocessor draws from the space's random numbers.
        return int(preprocessors.get_preprocessor(part)(copy.deepcopy(part)).size)

    def table_of(part: Any) -> Any:
        is_ataris = part.shape == preprocessors.ATARI_OBS_SHAPE or flat_layout.is_atari_memory(part)
        return None if is_ataris else tables.for_space(part)  # Their preprocessors scale them.

    return [tables.joined(list(_in_flat_order(space.original_space)), size_of, table_of)]


def _in_flat_order(space: Any) -> Iterator[Any]:
    if isinstance(space, spaces.Dict | spaces.Tuple):
        for key in flat_layout.keys(space) if isinstance(space, spaces.Dict) else range(len(space)):
            yield from _in_flat_order(space[key])
    else:
        yield space


def _keep_with_the_weights(policy: Any, scaling: Scaling) -> None:
    """Around the policy's own two methods, which each framework and some algorithms define."""
    get, set_ = policy.get_weights, policy.set_weights

    def get_weights(*arguments: Any, **keywords: Any) -> Any:
        weights, extra = get(*arguments, **keywords), entry(policy)
        if not extra:
            return weights
        return (
            {**weights, tables.KEY: extra[0]} if isinstance(weights, dict) else [*weights, *extra]
        )

    def set_weights(weights: Any) -> None:
        if isinstance(weights, dict):
            weights = dict(weights)
            values = weights.pop(tables.KEY, None)
        else:
            weights = list(weights)
            values = weights.pop() if len(weights) == len(policy.variables()) + 1 else None
        if values is not None:
            _require_fit(policy, scaling, values)
        set_(weights)
        scaling.values = None if values is None else np.array(values, np.float32)
        if scaling.variable is not None:
            from ray.rllib._distro.tf import state

            now = scaling.neutral if values is None else scaling.values
            state.write(policy, [scaling.variable], [now])

    policy.get_weights, policy.set_weights = get_weights, set_weights


def _require_fit(policy: Any, scaling: Scaling, values: Any) -> None:
    if np.shape(values) != scaling.neutral.shape:
        raise ValueError(
            "These weights scale observations with other bounds than this policy's. Give the "
            "environment the observation space that they were trained with."
        )
    if policy.framework == "tf" and scaling.variable is None:
        raise ValueError(
            "These weights expect scaled observations, and this graph was built without that. "
            f"Set `config.{tables.SETTING} = True`."
        )


@contextlib.contextmanager
def as_constants(policy: Any) -> Iterator[None]:
    """While a SavedModel is traced, which may capture no variables but the model's."""
    if (scaling := of(policy)) is None:
        yield
        return
    variable, scaling.variable = scaling.variable, None
    try:
        yield
    finally:
        scaling.variable = variable
