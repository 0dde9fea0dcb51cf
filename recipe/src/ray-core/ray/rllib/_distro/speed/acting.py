"""Quicker ways from a few observations to their actions.

Except for `lstm`, each gives, bit for bit, the result of the general code that it names.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np
import torch
from ray.rllib._distro.learning.scaling.modules import scaled
from ray.rllib._distro.speed import fast_paths
from ray.rllib.core.distribution.torch.torch_distribution import TorchCategorical, TorchDiagGaussian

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


def explored(module: Any, batch: Any, options: dict[str, Any]) -> Any:
    """`forward_exploration`, or None."""
    return _through_dense_ppo(module, batch) or _in_eval_mode(module, batch, options)


def _in_eval_mode(module: Any, batch: Any, options: dict[str, Any]) -> Any:
    """`eval` and `train` spend their time in `__setattr__`, for every layer."""
    if not fast_paths.applies(networks=(module,)):
        return None
    layers, was_training = [module], module.training
    for layer in layers:
        layers += layer._modules.values()
        vars(layer)["training"] = False
    try:
        return module._forward_exploration(batch, **options)
    finally:
        for layer in layers:
            vars(layer)["training"] = was_training


def _through_dense_ppo(module: Any, batch: Any) -> dict[str, Any] | None:
    """For one observation, calling through its 13 modules costs more than the arithmetic."""
    if type(module).__name__ != "DefaultPPOTorchRLModule" or type(batch) is not dict:
        return None
    both = _child(module, "encoder", "TorchActorCriticEncoder")
    if both is None or len(both._modules) != 1:
        return None
    encoder = _child(both, "encoder" if both.config.shared else "actor_encoder", "TorchMLPEncoder")
    head = _child(module, "pi", "TorchMLPHead")
    x: Any = batch.get("obs")
    first, last = _dense_layers(encoder), _dense_layers(head)
    if first is None or last is None or not fast_paths.applies(networks=(module,), tensors=(x,)):
        return None
    with torch.no_grad():
        x = scaled(encoder, x)
        for layer in first + last:
            if type(layer) is torch.nn.Linear:
                x = torch.nn.functional.linear(x, layer.weight, layer.bias)
            elif type(layer) is torch.nn.Tanh:
                x = torch.tanh(x)
            else:
                x = torch.nn.functional.relu(x, layer.inplace)
        if head.clip_log_std:
            (means, log_stds), limit = x.chunk(2, -1), head.log_std_clip_param_const
            x = torch.cat((means, log_stds.clamp(-limit, limit)), -1)
    return {"action_dist_inputs": x}


def lstm(layer: Any, inputs: Any, state: tuple[Any, Any]) -> Any:
    """`layer(inputs, state)`. For one step, oneDNN would repack all the weights.

    This one rounds differently, in the last bit.
    """
    if not (
        type(layer) is torch.nn.LSTM
        and not (layer.training or layer.bidirectional or layer.proj_size)
        and fast_paths.applies(networks=(layer,), tensors=(inputs, *state))
        and (layer.batch_first and inputs.is_cpu and inputs.ndim == 3)
        and inputs.shape[1] == layer.num_layers == len(state[0]) == len(state[1]) == 1
    ):
        return layer(inputs, state)
    h, c = torch.lstm_cell(inputs[:, 0], (state[0][0], state[1][0]), *layer.all_weights[0])
    return h.unsqueeze(1), (h.unsqueeze(0), c.unsqueeze(0))


def sample_categorical(logits: Any) -> tuple[Any, Any]:
    """`sample` and `log_prob` of `torch.distributions.Categorical`, for a batch of logits."""
    logits = logits - logits.logsumexp(-1, True)
    actions = logits.softmax(-1).multinomial(1, True)
    return actions.squeeze(-1), logits.gather(-1, actions).squeeze(-1)


def sample_gaussian(logits: Any) -> tuple[Any, Any]:
    """`sample` and `logp` of `TorchDiagGaussian`. NumPy does what rounds the same in both."""
    values, width = logits.detach().numpy(), logits.shape[-1] // 2
    std = torch.from_numpy(values[..., width:]).exp()
    mean, spread = values[..., :width], std.numpy()
    with np.errstate(all="ignore"):
        if math.isnan(np.add.reduce(spread, None)):
            torch.normal(std, std)  # For its error.
        actions = torch.randn_like(std.contiguous()).numpy() * spread + mean
        offset = actions - mean
        logp = -(offset * offset) / (2 * (spread * spread)) - std.log().numpy()
    logp -= math.log(math.sqrt(2 * math.pi))
    return torch.from_numpy(actions), torch.from_numpy(logp).sum(-1)


def add_sampled_actions(module: Any, batch: dict[str, Any]) -> None:
    """`GetActions` while exploring, for the two common distributions. It leaves others to it."""
    if "actions" in batch or "action_dist_inputs" not in batch:
        return
    kind, logits = module.get_exploration_action_dist_cls(), batch["action_dist_inputs"]
    if kind is TorchCategorical:
        sample, inner = sample_categorical, torch.distributions.Categorical
    elif kind is TorchDiagGaussian:
        sample, inner = sample_gaussian, torch.distributions.Normal
    else:
        return
    if not fast_paths.applies(classes=(kind, inner), tensors=(logits,)) or logits.ndim < 2:
        return
    pairs_on_cpu = logits.is_cpu and logits.shape[-1] % 2 == 0
    if logits.ndim == 2 if kind is TorchCategorical else pairs_on_cpu:
        batch["actions"], logp = sample(logits)
        batch.setdefault("action_logp", logp)
