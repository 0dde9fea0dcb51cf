"""Where V-trace's traces end, and what they bootstrap from there."""

from __future__ import annotations

from typing import Any

from ray.rllib.utils.framework import try_import_tf, try_import_torch

_, tf, _ = try_import_tf()
torch, _ = try_import_torch()


def for_learner(rewards: Any, discounts: Any, values: Any, mask: Any) -> tuple[Any, Any]:
    """Takes and returns time-major tensors, for the new API stack.

    A padding step has no future. With its own value as its reward it has no error either,
    so the step before it bootstraps from that value.
    """
    ends = mask == 0
    # A minibatch may end in the middle of an episode, where no next value is at hand.
    ends[-1, -1] |= discounts[-1, -1] != 0
    return torch.where(ends, values.detach(), rewards), discounts * ~ends


def for_policy(policy: Any, batch: Any) -> tuple[Any, Any]:
    """The old API stack's ends of traces, and rewards that hold the value of what follows an end.

    A batch joins stretches of experience, and each has an `unroll_id` of its own.
    """
    if not policy.config["vtrace"]:
        return batch["terminateds"], batch["rewards"]
    is_torch = policy.framework == "torch"
    ops = torch if is_torch else tf
    terminated, truncated = (
        batch[name].bool() if is_torch else tf.cast(batch[name], tf.bool)
        for name in ("terminateds", "truncateds")
    )
    stretch = batch["unroll_id"]
    cut = ~terminated & (truncated | ops.not_equal(ops.roll(stretch, -1, 0), stretch))
    future = policy.config["gamma"] * batch["values_bootstrapped"]
    return terminated | cut, ops.where(cut, batch["rewards"] + future, batch["rewards"])
