"""Lets CQL and IQL imitate recorded actions that lie on a bound of their Box.

Their policy is a Gaussian behind a tanh, for which a bound is infinitely far out. RLlib takes it
for 7, where a usual action is below 1, so a few such steps outweigh all the others.
"""

from __future__ import annotations

from typing import Any

from ray.rllib._distro.learning.recordings import units
from ray.rllib.utils.framework import try_import_tf

NEAR_THE_BOUND = 0.99


def pulled_in(config: Any, actions: Any) -> Any:
    """For the policy's loss only. The critic learns from the actions as they were."""
    if units.setting(config, "input_units") == "stock":
        return actions
    if hasattr(actions, "clamp"):
        return actions.clamp(-NEAR_THE_BOUND, NEAR_THE_BOUND)
    return try_import_tf()[1].clip_by_value(actions, -NEAR_THE_BOUND, NEAR_THE_BOUND)
