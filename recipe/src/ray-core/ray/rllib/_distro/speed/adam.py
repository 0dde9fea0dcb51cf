"""Applies gradients with Adam in a few calls for all tensors, where PyTorch makes ten for each.

The operations are those of `torch.optim.Adam` on a CPU, in its order, so no bit changes.
"""

from __future__ import annotations

import math
from typing import Any

import torch
from ray.rllib._distro import own_code
from ray.rllib._distro.speed import fast_paths
from torch.optim.optimizer import _global_optimizer_post_hooks, _global_optimizer_pre_hooks

# An option that is set, or that a later PyTorch adds, sends the step the general way.
FREE_OPTIONS = {"params", "lr", "betas", "eps"}
UNSET_OPTIONS = {
    **dict.fromkeys(["foreach", "fused"]),
    **dict.fromkeys(["weight_decay", "decoupled_weight_decay", "amsgrad", "maximize"], False),
    **dict.fromkeys(["capturable", "differentiable"], False),
}


def _is_plain(optimizer: Any) -> bool:
    if type(optimizer) is not torch.optim.Adam or optimizer._optimizer_step_pre_hooks:
        return False
    for hook in optimizer._optimizer_step_post_hooks.values():
        if not own_code.is_rllibs(getattr(hook, "func", None)):  # As those of `critic_steps` are.
            return False
    return all(
        group["params"]
        and {type(it) for it in (group["lr"], group["eps"], *group["betas"])} == {float}
        and {name: it for name, it in group.items() if name not in FREE_OPTIONS} == UNSET_OPTIONS
        for group in optimizer.param_groups
    )


def applied(learner: Any, gradients: dict[Any, Any]) -> bool:
    """`ray.rllib.core.learner.torch.torch_learner.TorchLearner.apply_gradients`, if it can."""
    if not fast_paths.applies(tensors=[*gradients.values()]):
        return False
    if learner._lr_scheduler_classes is not None or learner._grad_scalers is not None:
        return False
    if _global_optimizer_pre_hooks or _global_optimizer_post_hooks:
        return False
    named = learner._module_optimizers.items()
    optimizers = [learner.get_optimizer(module, name) for module, names in named for name in names]
    if not all(map(_is_plain, optimizers)):
        return False
    given = {learner._params[name]: gradient for name, gradient in gradients.items()}
    groups = [(group["params"], it.state) for it in optimizers for group in it.param_groups]
    parameters = [(it, state) for members, state in groups for it in members]
    # A frozen parameter has no gradient, and Adam makes its state in its first step.
    if not all(it in given and it.is_cpu and state.get(it) for it, state in parameters):
        return False
    if not fast_paths.applies(optimizers, tensors=[it for it, _ in parameters]):
        return False
    if not math.isfinite(sum(gradient.sum().item() for gradient in given.values())):
        return False
    for parameter, gradient in given.items():
        parameter.grad = gradient
    for optimizer in optimizers:
        for group in optimizer.param_groups:
            _step(group, [optimizer.state[it] for it in group["params"]])
        for hook in optimizer._optimizer_step_post_hooks.values():
            hook(optimizer, (optimizer,), {})
    return True


def _step(group: dict[str, Any], states: list[dict[str, Any]]) -> None:
    gradients, (beta1, beta2) = [it.grad for it in group["params"]], group["betas"]
    means, squares, steps = ([it[k] for it in states] for k in ("exp_avg", "exp_avg_sq", "step"))
    with torch.no_grad():
        torch._foreach_add_(steps, 1)
        counts = [step.item() for step in steps]
        torch._foreach_lerp_(means, gradients, 1 - beta1)
        torch._foreach_mul_(squares, beta2)
        torch._foreach_addcmul_(squares, gradients, gradients, 1 - beta2)
        spreads = torch._foreach_sqrt(squares)
        torch._foreach_div_(spreads, [(1 - beta2**count) ** 0.5 for count in counts])
        torch._foreach_add_(spreads, group["eps"])
        rates = [-group["lr"] / (1 - beta1**count) for count in counts]
        torch._foreach_addcdiv_(group["params"], means, spreads, rates)
