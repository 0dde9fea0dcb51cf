"""Keeps prioritized replay from shifting what DQN, SAC and TQC learn.

A step that is drawn more often must count as much less, or a rare loss seems common.
"""

from __future__ import annotations

from typing import Any

from ray.rllib._distro import own_code
from ray.rllib.core.columns import Columns

# Every step is as likely as another. With a user's own alpha, the weights make up for all of it.
_NEW = {"alpha": 0.0, "beta": 1.0}
# This buffer refuses an alpha of 0. Any priority to the power of 1e-20 is exactly 1 too.
_OLD = {"prioritized_replay_alpha": 1e-20, "prioritized_replay_beta": 1.0}
_EXPONENTS = {
    "PrioritizedEpisodeReplayBuffer": _NEW,
    "MultiAgentPrioritizedEpisodeReplayBuffer": _NEW,
    "MultiAgentPrioritizedReplayBuffer": _OLD,
}


def add_missing_exponents(config: Any) -> None:
    """A `replay_buffer_config` with another type replaces the default one, exponents and all."""
    options = config.get("replay_buffer_config")
    if not (options and config.get("unbiased_replay", False)):
        return
    kind = options.get("type")
    if isinstance(kind, type):
        kind = kind.__name__ if own_code.is_rllibs(kind) else None
    elif isinstance(kind, str) and kind.startswith("ray.rllib."):
        kind = kind.rpartition(".")[2]
    for name, value in _EXPONENTS.get(kind, {}).items():
        options.setdefault(name, value)


def rescale_weights(config: Any, batches: Any) -> None:
    """To a mean of 1.

    The buffers divide by the weight of their least likely step. With a beta of 1, one step without
    an error would shrink all gradients to less than Adam's epsilon.
    """
    if config.get("unbiased_replay", False):
        for batch in batches.values():
            # Sequences are padded, and no prioritized buffer gives any.
            if "weights" in batch and Columns.LOSS_MASK not in batch:
                batch["weights"] = batch["weights"] / batch["weights"].mean()
