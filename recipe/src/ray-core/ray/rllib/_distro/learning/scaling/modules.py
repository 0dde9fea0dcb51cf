"""Scales the observations of the new API stack, in the layers that read them.

Such a layer holds its table as a buffer, and so in its weights.
"""

from __future__ import annotations

import functools
from collections import OrderedDict
from collections.abc import Callable, Iterator
from typing import Any

from ray.rllib._distro.checkpoints import refusal
from ray.rllib._distro.learning.scaling import tables
from ray.rllib._distro.learning.scaling.tables import KEY
from ray.rllib.utils.framework import try_import_torch

torch, _ = try_import_torch()


def scaled(layer: Any, seen: Any) -> Any:
    """The observations as `layer` computes with them, which is always as floats."""
    if KEY in layer._buffers:
        return tables.in_torch(seen, layer._buffers[KEY], layer._scaled_kinds)
    return seen if seen.is_floating_point() else seen.float()


def has_table(module: Any) -> bool:
    """For an RLModule, or a MultiRLModule."""
    if hasattr(module, "_rl_modules"):
        return any(map(has_table, module._rl_modules.values()))
    layers = module.modules() if isinstance(module, torch.nn.Module) else ()
    return any(KEY in layer._buffers for layer in layers)


def _set_table(layer: Any, table: Any) -> None:
    if table is None:
        layer._buffers.pop(KEY, None)
    else:
        layer.register_buffer(KEY, table.to(next(layer.parameters()).device, copy=True))
        layer._scaled_kinds = tables.Kinds.of(table)


def extend_encoders(*classes: Any) -> None:
    def scaling(forward: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(forward)
        def _forward(self: Any, inputs: Any, **keywords: Any) -> Any:
            return forward(self, {"obs": scaled(self, inputs["obs"])}, **keywords)

        return _forward

    for kind in classes:
        kind._forward = scaling(kind._forward)
        _follow_the_weights(kind)
        setattr(kind, refusal.NAME, OrderedDict)  # For the pickles of `stock_guard.protect_module`.


def extend_world_model(kind: Any) -> None:
    """DreamerV3 also learns to draw the observations, so it scales them before its encoder."""

    def scaling(method: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(method)
        def with_scaled(self: Any, observations: Any, *arguments: Any, **keywords: Any) -> Any:
            seen = scaled(self, observations) if KEY in self._buffers else observations
            return method(self, seen, *arguments, **keywords)

        return with_scaled

    kind.forward_train = scaling(kind.forward_train)
    kind.compute_posterior_z = scaling(kind.compute_posterior_z)
    _follow_the_weights(kind)


def _follow_the_weights(kind: Any) -> None:
    """A layer that is given weights takes their table, or drops its own if they have none."""

    def _load_from_state_dict(self: Any, state: Any, prefix: str, *others: Any) -> None:
        own, given = self._buffers.get(KEY), state.get(prefix + KEY)
        if own is not None and given is not None and _is_same(own, given):
            state[prefix + KEY] = own  # PyTorch has copied this dict.
        elif any(key.startswith(prefix) for key in state):
            _set_table(self, given)
            vars(self)["_was_loaded"] = True
        super(kind, self)._load_from_state_dict(state, prefix, *others)

    kind._load_from_state_dict = _load_from_state_dict
    kind._may_scale = True


def _is_same(own: Any, given: Any) -> bool:
    """A target network averages its table with an equal one, and the rounding would add up."""
    return own.shape == given.shape and bool(torch.allclose(given.to(own.device), own, 5e-7, 0))


def start(module: Any) -> None:
    """For an RLModule that has just been built."""
    catalog = module.catalog
    if not getattr(catalog, "_model_config_dict", {}).get(tables.SETTING, True):
        return
    if (table := tables.for_space(getattr(catalog, "observation_space", None))) is not None:
        for layer in _readers(module, catalog):
            _set_table(layer, torch.from_numpy(table))


def _readers(module: Any, catalog: Any) -> Iterator[Any]:
    """Not those that read some other input, or that `setup` has given weights already."""
    config = getattr(catalog, "_encoder_config", None)
    config = getattr(config, "tokenizer_config", config)
    for layer in module.modules():
        if not hasattr(layer, "_may_scale") or hasattr(layer, "_was_loaded"):
            continue
        if not hasattr(layer, "config") or hasattr(layer, "takes_actions"):
            yield layer  # DreamerV3's world model, or SAC's plain critic.
        elif layer.config is config and tuple(config.input_dims) == catalog.observation_space.shape:
            yield layer


def match_targets(module: Any) -> None:
    """Weights may come without those of the target networks, which must scale as the others do."""
    if not (hasattr(module, "get_target_network_pairs") and has_table(module)):
        return
    try:
        pairs = module.get_target_network_pairs()
    except AttributeError:  # Only a learner makes them.
        return
    for main, target in pairs:
        for ours, theirs in zip(main.modules(), target.modules(), strict=False):
            if hasattr(theirs, "_may_scale"):
                _set_table(theirs, ours._buffers.get(KEY))
