"""Makes `grad_clip` clip in the two policies of the old API stack that pass over it."""

from __future__ import annotations

from typing import Any


def newly_applied(config: Any) -> set[str]:
    """The setting's name, if stock Ray would ignore it in this config."""
    kind = "CQLConfig" if config.framework_str == "torch" else "PPOConfig"
    is_that_kind = any(base.__name__ == kind for base in type(config).__mro__)
    applies = is_that_kind and config.grad_clip and not config.enable_rl_module_and_learner
    return {"grad_clip"} if applies else set()


def _is_wanted(policy: Any) -> bool:
    return bool(policy.config.get("grad_clip") and policy.config.get("apply_all_settings"))


def for_tf_ppo(policy: Any) -> None:
    """Without `grad_clip`, or with a subclass's own gradients, the policy stays as it is."""
    from ray.rllib.policy.tf_mixins import compute_gradients
    from ray.rllib.utils.annotations import is_overridden

    def clipped(optimizer: Any, loss: Any) -> Any:
        if isinstance(loss, list):  # With `_tf_policy_handles_more_than_one_loss`.
            return [clipped(*pair) for pair in zip(optimizer, loss, strict=True)]
        return compute_gradients(policy, optimizer, loss)

    if _is_wanted(policy) and not is_overridden(policy.compute_gradients_fn):
        policy.compute_gradients_fn = clipped


def for_torch_cql(policy: Any, optimizers: Any) -> None:
    """Its loss function steps the optimizers itself, before RLlib would clip."""
    from ray.rllib.utils.torch_utils import apply_grad_clipping

    def clip(optimizer: Any, *_: Any) -> None:
        apply_grad_clipping(policy, optimizer, None)

    if _is_wanted(policy):
        for optimizer in optimizers:
            optimizer.register_step_pre_hook(clip)
