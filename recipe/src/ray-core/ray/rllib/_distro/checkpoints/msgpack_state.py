"""Makes the old API stack's state fit for msgpack, which holds data and no code."""

from __future__ import annotations

import logging
from collections import defaultdict
from typing import Any

import numpy as np
from ray.rllib._distro.settings import translation
from ray.rllib.utils.serialization import NOT_SERIALIZABLE, deserialize_type

logger = logging.getLogger(__name__)

_PLAIN = (str, bytes, int, float, np.generic, np.ndarray, type(None))


def portable_config(config: dict[str, Any]) -> dict[str, Any]:
    """Leaves out the settings that hold code or spaces. They come back as their defaults."""
    from ray.rllib.algorithms.algorithm_config import AlgorithmConfig

    config, defaults = dict(config), vars(AlgorithmConfig())
    config.pop(translation.RECORD, None)  # A translation must stay if its source is left out.
    if not _is_plain(config.get("policies")):
        logger.warning("A msgpack checkpoint keeps the ids of `policies`, but not their specs.")
        config["policies"] = list(config["policies"])
    for name in [name for name, value in config.items() if not _is_plain(value)]:
        if config.pop(name) != defaults.get(name):
            logger.warning(
                f"A msgpack checkpoint cannot hold `{name}`. To keep it, build the algorithm "
                "from your config and call its restore()."
            )
    return config


def strip(state: dict[str, Any], config: Any) -> None:
    """Takes the remaining objects out of an algorithm's state."""
    state["config"] = portable_config(state["config"])
    state["env_is_class"] = isinstance(config.env, type)
    state["worker"]["filters"] = {}  # Each policy's connectors hold the same statistics.
    state.pop("eval_policy_mapping_fn", None)
    if state.pop("local_replay_buffer", None) is not None:
        logger.warning("A msgpack checkpoint leaves out the replay buffer.")


def revive(state: dict[str, Any]) -> None:
    """Readies a state that was read from msgpack. What it lacks stays as it was built."""
    state["counters"] = defaultdict(int, state.get("counters", {}))
    worker = state["worker"]
    if worker["policy_mapping_fn"] == NOT_SERIALIZABLE:
        del worker["policy_mapping_fn"]
    for policy in worker["policy_states"].values():
        policy["policy_spec"]["config"] = None
    config = state["config"]
    if state.pop("env_is_class", False):
        # Given the name of a class, RLlib would spread `env_config` over its arguments.
        config.env = deserialize_type(config.env)
    if config.policy_mapping_fn == NOT_SERIALIZABLE:
        config.policy_mapping_fn = config.DEFAULT_POLICY_MAPPING_FN
    if config.policies_to_train == NOT_SERIALIZABLE:
        config.policies_to_train = None


def _is_plain(value: Any) -> bool:
    if isinstance(value, dict):
        return all(isinstance(key, str) and _is_plain(part) for key, part in value.items())
    if isinstance(value, list | tuple):
        return all(map(_is_plain, value))
    return isinstance(value, _PLAIN)
