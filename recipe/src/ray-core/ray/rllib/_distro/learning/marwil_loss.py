"""Keeps the two terms of MARWIL's loss in balance, whatever the unit of reward."""

from __future__ import annotations

from typing import Any

from ray.rllib.utils.framework import try_import_tf


def balanced(config: Any, weights: Any, value_loss: Any, norm: Any) -> tuple[Any, Any]:
    """The steps' weights and the critic's loss. `norm` is the mean of the squared advantages."""
    is_torch = hasattr(weights, "detach")
    tf = None if is_torch else try_import_tf()[1]
    limit = config.get("max_advantage_weight", None)
    if tf:  # An untrained critic can be far enough off to overflow a weight.
        weights = tf.stop_gradient(tf.minimum(weights, limit or 1e8))
    elif limit:
        weights = weights.clamp(max=limit)
    if config.get("normalize_vf_loss", False):
        # Layers that the policy shares would otherwise serve only the critic, or only the policy.
        # The loss keeps its value, which is reported, and only its gradient is scaled.
        fixed, norm = (
            map(tf.stop_gradient, (value_loss, norm)) if tf else (value_loss.detach(), norm.sum())
        )
        # Divided by a small norm itself, it would grow without limit as the critic becomes exact.
        divisor = (tf.maximum if tf else type(norm).maximum)(norm, norm**0.5)
        value_loss = fixed + (value_loss - fixed) / (divisor + 1e-12)
    return weights, value_loss
