"""Lets the last layer of a critic keep up with large values.

Adam moves every weight by about the learning rate, whatever the error. Long before the last layer
can give a value of 1,000, the tanh units below it have all saturated in the attempt, and the
critic gives one value for every input. So while a batch's mean error is above 1, that layer's
steps grow in proportion. That size is read from Adam's own state, which a checkpoint keeps.
"""

from __future__ import annotations

import functools
from typing import Any

from ray.rllib.utils.framework import try_import_torch

torch, _ = try_import_torch()


def scale(learner: Any, module_id: str | None, optimizer: Any) -> None:
    if type(optimizer) is not torch.optim.Adam or module_id not in learner.module:
        return
    config = learner.config.get_config_for_module(module_id)
    if not config.get("scale_critic_steps", False):
        return
    module = learner.module[module_id].unwrapped()
    heads = [getattr(module, name, None) for name in ("qf", "qf_twin", "vf")]
    for head in [*heads, *getattr(module, "qf_heads", ())]:
        if isinstance(head, torch.nn.Module):
            layers = [it for it in head.modules() if type(it) is torch.nn.Linear]
            if layers and any(it is layers[-1].bias for it in optimizer.param_groups[0]["params"]):
                hook = functools.partial(_lengthen_step, layers[-1], _gradient_per_error(config))
                optimizer.register_step_post_hook(hook)


def _gradient_per_error(config: Any) -> float:
    if not config.get("n_quantiles"):
        return 2.0
    targets = (config.n_quantiles - config.top_quantiles_to_drop_per_net) * config.n_critics
    return float(config.n_quantiles * targets / 2)  # The weight in `td_loss.of_quantiles`.


def _lengthen_step(layer: Any, gradient_per_error: float, optimizer: Any, *_: Any) -> None:
    if layer.bias.grad is None or layer.weight.grad is None:
        return
    group, steps = optimizer.param_groups[0], float(optimizer.state[layer.bias]["step"])
    first, second = (1 - beta**steps for beta in group["betas"])

    def typical_gradient(weights: Any) -> Any:
        return (optimizer.state[weights]["exp_avg_sq"] / second).sqrt()

    error = float(typical_gradient(layer.bias).sum()) / gradient_per_error
    if error > 1:
        for weights in layer.weight, layer.bias:
            step = optimizer.state[weights]["exp_avg"] / (typical_gradient(weights) + group["eps"])
            weights.data.sub_(step, alpha=(error - 1) * float(group["lr"]) / first)
