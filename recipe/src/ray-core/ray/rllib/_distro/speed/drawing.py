"""Quicker ways to draw the actions of a few envs, bit for bit as `GetActions` does.

Each function gives `sample` and `logp` of the class that it names. An operation on a few numbers
is several times quicker in NumPy, which therefore does those that round the same in both.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from ray.rllib._distro.speed import fast_paths
from ray.rllib.core.distribution.torch.torch_distribution import (
    TorchCategorical,
    TorchDiagGaussian,
    TorchSquashedGaussian,
)
from ray.rllib.utils.numpy import MAX_LOG_NN_OUTPUT, MIN_LOG_NN_OUTPUT, SMALL_NUMBER


def categorical(logits: Any) -> tuple[Any, Any]:
    """`ray.rllib.core.distribution.torch.torch_distribution.TorchCategorical`"""
    logits = logits - logits.logsumexp(-1, True)
    actions = logits.softmax(-1).multinomial(1, True)
    return actions.squeeze(-1), logits.gather(-1, actions).squeeze(-1)


def _in_torch(function: Callable[[Any], Any], values: Any) -> Any:
    return function(torch.from_numpy(values)).numpy()


def _clamped(values: Any, low: float, high: float) -> Any:
    return np.minimum(np.maximum(values, low), high)


def _normal(logits: Any, limits: tuple[float, ...] = ()) -> tuple[Any, Callable[[Any], Any]]:
    """A draw from `torch.distributions.Normal`, and its `log_prob` summed over the last axis."""
    values, width = logits.numpy(force=True), logits.shape[-1] // 2
    mean, log_std = values[..., :width], values[..., width:]
    std = torch.from_numpy(_clamped(log_std, *limits) if limits else log_std).exp()
    spread = std.numpy()
    if math.isnan(np.add.reduce(spread, None)):
        torch.normal(std, std)  # For its error.

    def logp(drawn: Any) -> Any:
        offset = drawn - mean
        each = -(offset * offset) / (2 * (spread * spread)) - std.log().numpy()
        return torch.from_numpy(each - math.log(math.sqrt(2 * math.pi))).sum(-1)

    return torch.randn_like(std.contiguous()).numpy() * spread + mean, logp


def gaussian(logits: Any) -> tuple[Any, Any]:
    """`ray.rllib.core.distribution.torch.torch_distribution.TorchDiagGaussian`"""
    actions, logp = _normal(logits)
    return torch.from_numpy(actions), logp(actions)


def squashed_gaussian(logits: Any) -> tuple[Any, Any]:
    """`ray.rllib.core.distribution.torch.torch_distribution.TorchSquashedGaussian`"""
    drawn, logp = _normal(logits, (MIN_LOG_NN_OUTPUT, MAX_LOG_NN_OUTPUT))
    # Adding 1 and taking it away again rounds, as it does there.
    actions = _clamped(_in_torch(torch.tanh, drawn) + 1.0 - 1.0, -1.0, 1.0)
    inside = _clamped(actions + 1.0 - 1.0, -1.0 + SMALL_NUMBER, 1.0 - SMALL_NUMBER)
    drawn = _in_torch(torch.atanh, inside)
    slope = 2.0 * (math.log(2.0) - drawn - _in_torch(torch.nn.functional.softplus, -2.0 * drawn))
    return torch.from_numpy(actions), logp(drawn) - torch.from_numpy(slope).sum(-1)


def add_actions(module: Any, batch: dict[str, Any]) -> None:
    """`GetActions` while exploring. It leaves other distributions to it."""
    if "actions" in batch or "action_dist_inputs" not in batch:
        return
    kind, logits = module.get_exploration_action_dist_cls(), batch["action_dist_inputs"]
    if kind is TorchCategorical:
        draw, inner = categorical, torch.distributions.Categorical
    elif kind is TorchDiagGaussian:
        draw, inner = gaussian, torch.distributions.Normal
    elif kind is TorchSquashedGaussian:
        draw, inner = squashed_gaussian, torch.distributions.Normal
    else:
        return
    if not fast_paths.applies(classes=(kind, inner), tensors=(logits,)) or logits.ndim < 2:
        return
    pairs_on_cpu = logits.is_cpu and logits.shape[-1] % 2 == 0
    if logits.ndim == 2 if draw is categorical else pairs_on_cpu:
        with np.errstate(all="ignore"):
            batch["actions"], logp = draw(logits)
        batch.setdefault("action_logp", logp)
