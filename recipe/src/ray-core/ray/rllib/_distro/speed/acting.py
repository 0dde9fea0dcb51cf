"""Quicker ways through the default networks, for the few observations of one env step.

Each gives, bit for bit, the result of the general code that it names.
"""

from __future__ import annotations

import math
from typing import Any

import torch
from ray.rllib._distro.learning.scaling.modules import scaled
from ray.rllib._distro.speed import fast_paths
from ray.rllib.core.distribution.torch.torch_distribution import (
    TorchCategorical,
    TorchDeterministic,
)

# None of them depends on the mode, so there is no need to switch to `eval` and back.
DENSE_LAYERS = {torch.nn.Linear, torch.nn.Tanh, torch.nn.ReLU}


def _child(parent: Any, name: str, kind: str) -> Any:
    """The name of a class is enough, because `applies` then finds out whose it is."""
    child = None if parent is None else parent._modules.get(name)
    return child if type(child).__name__ == kind else None


def _dense_layers(part: Any) -> list[Any] | None:
    inside = _child(_child(part, "net", "TorchMLP"), "mlp", "Sequential")
    if inside is None or not DENSE_LAYERS.issuperset(map(type, inside._modules.values())):
        return None
    return list(inside._modules.values())


def _through(layers: list[Any], x: Any) -> Any:
    for layer in layers:
        if type(layer) is torch.nn.Linear:
            x = torch.nn.functional.linear(x, layer.weight, layer.bias)
        elif type(layer) is torch.nn.Tanh:
            x = torch.tanh(x)
        else:
            x = torch.nn.functional.relu(x, layer.inplace)
    return x


def _dense_outputs(module: Any, encoder: Any, names: list[str], x: Any) -> list[Any] | None:
    """Of the heads with these names. Calling a dozen modules costs more than the arithmetic."""
    heads = [_child(module, name, "TorchMLPHead") for name in names]
    parts: list[Any] = list(map(_dense_layers, [encoder, *heads]))
    if None in parts or not fast_paths.applies(networks=(module,), tensors=(x,)):
        return None
    outputs = []
    with torch.no_grad():
        features = _through(parts[0], scaled(encoder, x))
        for head, layers in zip(heads, parts[1:], strict=True):
            output = _through(layers, features)
            if head.clip_log_std:
                (means, log_stds), limit = output.chunk(2, -1), head.log_std_clip_param_const
                output = torch.cat((means, log_stds.clamp(-limit, limit)), -1)
            outputs.append(output)
    return outputs


def explored(module: Any, batch: Any, options: dict[str, Any]) -> Any:
    """`forward_exploration`, or None."""
    kind = type(module).__name__
    if kind == "DefaultPPOTorchRLModule" and type(batch) is dict:
        return _through_dense_ppo(module, batch.get("obs"))
    if kind == "DefaultDQNTorchRLModule" and type(batch) is dict and options.keys() == {"t"}:
        return _through_dense_dqn(module, batch.get("obs"), options["t"])
    return None


def _through_dense_ppo(module: Any, seen: Any) -> dict[str, Any] | None:
    both = _child(module, "encoder", "TorchActorCriticEncoder")
    if both is None or len(both._modules) != 1:
        return None
    encoder = _child(both, "encoder" if both.config.shared else "actor_encoder", "TorchMLPEncoder")
    outputs = _dense_outputs(module, encoder, ["pi"], seen)
    return {"action_dist_inputs": outputs[0]} if outputs else None


def _through_dense_dqn(module: Any, seen: Any, step: int) -> dict[str, Any] | None:
    """`ray.rllib.algorithms.dqn.torch.default_dqn_torch_rl_module.DefaultDQNTorchRLModule`"""
    if not fast_paths.applies(classes=(type(module), TorchCategorical, TorchDeterministic)):
        return None
    if module.num_atoms != 1 or module.get_exploration_action_dist_cls() is not TorchCategorical:
        return None
    encoder = _child(module, "encoder", "TorchMLPEncoder")
    outputs = _dense_outputs(module, encoder, ["af", "vf"] if module.uses_dueling else ["af"], seen)
    if outputs is None or outputs[0].ndim != 2:
        return None
    values = outputs[0]
    if module.uses_dueling:
        values = values - values.nan_to_num(neginf=math.nan).nanmean(-1, True) + outputs[1]
    module.epsilon_schedule.update(step)
    at_random = values.nan_to_num(neginf=0.0).bool().float().multinomial(1).squeeze(1)
    explores = torch.rand(len(values), device=values.device)
    explores = explores < module.epsilon_schedule.get_current_value()
    return {"actions": torch.where(explores, at_random, values.argmax(-1))}
