"""Keeps the parts of the losses of PPO, APPO and IMPALA in balance at any scale of reward.

A critic's squared error grows with the square of the rewards, and then drowns the policy in any
layer that they share. A bonus for entropy does not shrink with the rewards, and drowns small ones.
Each weight is exactly 1 unless `adapt_loss_weights` is on and the part's own setting has its
default, so a value that a user has tuned keeps its meaning.
"""

from __future__ import annotations

import math
from typing import Any

from ray.rllib.utils.framework import try_import_tf, try_import_torch

_, tf, _ = try_import_tf()
torch, _ = try_import_torch()

SETTING = "adapt_loss_weights"
# A critic's gradient must stay well above the epsilon of Adam, or it would stop moving.
LARGEST_DIVISOR = 1e6


def of_ppo_critic(config: Any, squared_errors: Any, values: Any, mask: Any) -> Any:
    """PPO's advantages are standardized, so its critic is measured against the values' size too."""
    if not _adapts(config, "vf_clip_param", math.inf):
        return 1.0
    # By default this loss is 4 times V-trace's, which is too much for shared layers.
    return _one_over_typical(4 * (squared_errors + values**2), mask)


def of_vtrace_critic(config: Any, errors: Any, mask: Any) -> Any:
    if not _adapts(config, "vf_loss_coeff", 0.5):
        return 1.0
    return _one_over_typical(errors**2, mask)


def of_entropy(config: Any, rewards: Any) -> Any:
    """The default bonus is made for rewards of 1. A batch with no reward needs all of it."""
    if not _adapts(config, "entropy_coeff", 0.01) or config.get("entropy_coeff_schedule"):
        return 1.0
    if _is_torch(rewards):
        largest = rewards.abs().max()
        return torch.where(largest > 0, largest.clamp(max=1), 1.0)
    largest = tf.reduce_max(tf.abs(rewards))
    return tf.where(largest > 0, tf.minimum(largest, 1.0), 1.0)


def sum_again(policy: Any, loss: Any, batch: Any, values: Any, mask: Any) -> None:
    """For the old API stack's `VTraceLoss`, which has summed its parts without these weights."""
    config = policy.config
    if not config.get(SETTING):
        return
    entropy_coeff = policy.entropy_coeff * of_entropy(config, batch["rewards"])
    loss.total_loss = loss.loss_wo_vf = loss.pi_loss - loss.entropy * entropy_coeff
    if not config["_separate_vf_optimizer"]:
        weight = of_vtrace_critic(config, values - loss.value_targets, mask)
        loss.total_loss = loss.total_loss + loss.vf_loss * config["vf_loss_coeff"] * weight


def _adapts(config: Any, setting: str, default: float) -> bool:
    return bool(config.get(SETTING) and config[setting] == default)


def _is_torch(tensor: Any) -> bool:
    return torch is not None and torch.is_tensor(tensor)


def _one_over_typical(squares: Any, mask: Any) -> Any:
    """One weight for the whole batch, so that the best prediction is still the mean.

    It takes the median. With the mean, a batch that holds a rare large loss would count for less.
    """
    if _is_torch(squares):
        real = squares.detach() if mask is None else squares.detach()[mask.bool()]
        return 1 / real.median().clamp(1, LARGEST_DIVISOR)
    real = squares if mask is None else tf.boolean_mask(squares, tf.cast(mask, tf.bool))
    ordered = tf.sort(tf.reshape(tf.stop_gradient(real), [-1]))
    return 1 / tf.clip_by_value(ordered[(tf.size(ordered) - 1) // 2], 1, LARGEST_DIVISOR)
