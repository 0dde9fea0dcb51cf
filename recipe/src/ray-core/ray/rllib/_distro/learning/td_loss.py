"""A critic's loss. The squared error finds the mean of the targets, and Huber's loss does not."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any


def is_squared(config: Any) -> bool:
    name = config.get("td_error_loss_fn", "huber")
    if name not in ("mse", "huber"):
        raise ValueError(f"`td_error_loss_fn` is {name!r}. Set it to 'mse' or 'huber'.")
    return bool(name == "mse")


def half_square(errors: Any) -> Any:
    """For each step, so that its importance weight counts. RLlib's `l2_loss` sums them first."""
    return 0.5 * errors * errors


def of_sac(config: Any, huber: Callable[[Any], Any]) -> Callable[[Any], Any]:
    return half_square if is_squared(config) else huber


def of_quantiles(quantiles: Any, targets: Any, quantile_loss: Callable[[Any, Any], Any]) -> Any:
    """TQC's loss for each step. The squared error places the mean, and its own loss the spread.

    Alone, 25 quantiles would not see a crash that happens less than one time in 50.
    """
    mean = quantiles.mean(1, keepdim=True)
    spread_loss = quantile_loss(quantiles - mean + mean.detach(), targets)
    # The weight that the quantile loss gives a small error that all quantiles share.
    weight = quantiles.shape[1] * targets.shape[1] / 2
    return spread_loss + weight * half_square(mean[:, 0] - targets.mean(1))
