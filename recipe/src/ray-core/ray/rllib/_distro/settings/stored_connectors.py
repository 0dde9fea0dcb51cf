"""The connectors that stand for `observation_filter` and `clip_rewards` on the new API stack.

They go into the config, and so into checkpoints. A nested function is pickled whole, and these
use nothing of ours, so stock Ray can run them too.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from ray.rllib._distro import own_code

Builder = Callable[..., Any]


def with_filter(own: Builder | None, multi_agent: bool) -> Builder:
    def observation_filter(*arguments: Any) -> list[Any]:
        from ray.rllib.connectors.env_to_module import MeanStdFilter
        from ray.rllib.utils import force_list

        pieces = force_list(own(*arguments)) if own else []
        inside = [part for piece in pieces for part in getattr(piece, "connectors", [piece])]
        if any(isinstance(part, MeanStdFilter) for part in inside):
            return list(pieces)
        return [*pieces, MeanStdFilter(multi_agent=multi_agent)]

    return observation_filter


def with_clipped_rewards(own: Builder | None, limit: Any) -> Builder:
    """The episodes keep their rewards, so the reported returns are the environment's."""

    def clip_rewards(*arguments: Any) -> list[Any]:
        import numpy as np
        from ray.rllib.connectors.connector_v2 import ConnectorV2
        from ray.rllib.utils import force_list

        def clip(rewards: Any, *_: Any) -> Any:
            if limit is True:
                return np.sign(rewards)
            low, high = limit if isinstance(limit, list | tuple) else (-abs(limit), abs(limit))
            return np.clip(rewards, low, high)

        class ClipRewards(ConnectorV2):
            def __call__(self, *, batch: Any, episodes: Any, **_: Any) -> Any:
                if "rewards" in batch:  # One of the program's own connectors has put them there.
                    self.foreach_batch_item_change_in_place(batch, "rewards", clip)
                    return batch
                for episode in self.single_agent_episode_iterator(episodes, False):
                    rewards = clip(np.asarray(episode.get_rewards(slice(0, len(episode)))))
                    self.add_n_batch_items(batch, "rewards", rewards, len(episode), episode)
                return batch

        return [*(force_list(own(*arguments)) if own else []), ClipRewards()]

    return clip_rewards


def plain_names(build: Builder) -> list[str] | None:
    """The names of the connectors that `build` makes, if they are RLlib's, with usual options."""
    from ray.rllib.connectors.common.flatten_observations import FlattenObservations
    from ray.rllib.connectors.env_to_module import MeanStdFilter
    from ray.rllib.utils import force_list

    try:
        pieces = force_list(build(None, None, None))
    except Exception:  # It needs the environment, so it makes more than those.
        return None
    for piece in pieces:
        flattens = isinstance(piece, FlattenObservations) and not piece._keys_to_remove
        filters = type(piece) is MeanStdFilter and (
            (piece.de_mean_to_zero, piece.de_std_to_one, piece._update_stats, piece.clip_by_value)
            == (True, True, True, 10.0)
        )
        if not (own_code.is_rllibs(type(piece)) and (flattens or filters)):
            return None
    return [type(piece).__name__ for piece in pieces]
