"""Lets Tune go on when an iteration of RLlib has ended no episode, and so reports no return."""

from __future__ import annotations

import math
from typing import Any

from ray.tune.schedulers import MedianStoppingRule

_TRAINING, _EVALUATION = "env_runners/", "evaluation/env_runners/"
_RETURN = "episode_return_mean"
_COLUMNS = [f"episode_{what}_{how}" for what in ("return", "len") for how in ("mean", "min", "max")]


def _samples(result: dict[str, Any]) -> bool:
    """Whether it comes from an algorithm with env runners, on either API stack."""
    marks = {"fault_tolerance", "fault_tolerance/num_healthy_workers", "num_healthy_workers"}
    return "num_env_steps_sampled_lifetime" in result and not marks.isdisjoint(result)


def _is_awaited(metric: Any, flat_result: dict[str, Any]) -> bool:
    """Once an episode has ended, a metric that is still missing is a mistake, as Tune will say."""
    expected = {
        _TRAINING: _samples(flat_result),
        _EVALUATION: flat_result.get("config/evaluation_interval"),
    }
    return any(
        is_expected
        and str(metric).startswith(prefix)
        and math.isnan(flat_result.get(prefix + _RETURN, math.nan))
        and (metric not in flat_result or math.isnan(flat_result[metric]))
        for prefix, is_expected in expected.items()
    )


def fill_in(controller: Any, trial: Any, result: dict[str, Any], flat: dict[str, Any]) -> None:
    """Gives the scheduler and the searcher NaN for what they await, as the old API stack does."""
    searched = controller._search_alg.metric
    metrics = [controller._metric, controller._scheduler_alg.metric]
    metrics += searched if isinstance(searched, list | tuple) else [searched]
    for metric in [it for it in metrics if it not in flat and _is_awaited(it, flat)]:
        flat[metric] = math.nan
        # A searcher reads a trial's last result. In an earlier one, NaN would spoil the averages.
        if trial.should_stop(flat):
            result[metric] = math.nan


def would_mislead(scheduler: Any, flat_result: dict[str, Any]) -> bool:
    """That scheduler would take a first NaN for the trial's best result, and stop the trial."""
    return isinstance(scheduler, MedianStoppingRule) and _is_awaited(scheduler.metric, flat_result)


def with_columns(result: dict[str, Any]) -> dict[str, Any]:
    """progress.csv has only the columns of a trial's first result."""
    if not _samples(result):
        return result
    reported = result.get("env_runners", {})
    missing = {name: math.nan for name in _COLUMNS if name not in reported}
    return result | {"env_runners": reported | missing}
