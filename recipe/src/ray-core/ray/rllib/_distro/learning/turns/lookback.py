"""Keeps as many steps from the last fragment as RLlib's own connectors will ask for."""

from __future__ import annotations

from typing import Any

from ray.rllib.connectors.common.frame_stacking import FrameStacking
from ray.rllib.connectors.env_to_module import PrevActionsPrevRewards


def provide(config: Any, connectors: Any) -> None:
    """With fewer, they would fill in zeros after the end of every fragment."""
    needed = max([config.episode_lookback_horizon, *map(_reach, connectors)])
    vars(config)["episode_lookback_horizon"] = needed  # The config may be frozen.


def _reach(connector: Any) -> int:
    if isinstance(connector, FrameStacking):
        return int(connector.num_frames - 1)
    if isinstance(connector, PrevActionsPrevRewards):
        return int(max(connector.n_prev_actions or 0, connector.n_prev_rewards or 0))
    return 0
