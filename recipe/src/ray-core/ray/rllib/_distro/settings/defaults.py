"""The defaults that we correct. A program that sets stock Ray's value gets stock Ray's result."""

from __future__ import annotations

import functools
from collections.abc import Mapping
from typing import Any, NamedTuple


class Default(NamedTuple):
    config: str  # One of RLlib's classes. Its subclasses inherit the value, unless they set it.
    setting: str  # A dot leads into a dict, if that has the key.
    stock: Any
    ours: Any


CORRECTED = (
    # A value that was more than 3.2 off got no gradient.
    Default("PPOConfig", "vf_clip_param", 10.0, float("inf")),
    # A batch with a rare large loss counted no more than any other. TensorFlow needs a number.
    Default("IMPALAConfig", "grad_clip", 40.0, 1e9),
    Default("APPOConfig", "grad_clip", 40.0, 1e9),
    # Huber's loss, a clip and priorities each move a critic off the mean.
    Default("DQNConfig", "td_error_loss_fn", "huber", "mse"),
    Default("DQNConfig", "grad_clip", 40.0, None),
    *(
        Default(config, f"replay_buffer_config.{key}", stock, ours)
        for config in ("DQNConfig", "SACConfig")
        for key, stock, ours in (
            ("alpha", 0.6, 0.0),
            ("beta", 0.4, 1.0),
            ("prioritized_replay_alpha", 0.6, 1e-20),  # The old API stack refuses 0.
            ("prioritized_replay_beta", 0.4, 1.0),
        )
    ),
    # What these learned depended on the unit of the rewards.
    Default("IQLConfig", "beta", 0.1, 1.0),
    Default("MARWILConfig", "moving_average_sqd_adv_norm_start", 100.0, 0.0),
    Default("MARWILConfig", "moving_average_sqd_adv_norm_update_rate", 1e-8, 0.1),
    # With stock Ray's values, these do not train as they are.
    Default("MARWILConfig", "dataset_num_iters_per_learner", None, 1),
    Default("CQLConfig", "dataset_num_iters_per_learner", None, 1),
    Default("CQLConfig", "lr", 3e-4, None),
    # A recording lost its last rows.
    Default("AlgorithmConfig", "output_write_remaining_data", False, True),
)
# Stock Ray has no such settings, and behaves as with their `stock` value.
ADDED = (
    Default("AlgorithmConfig", "apply_all_settings", False, True),
    Default("AlgorithmConfig", "scale_observations", False, True),
    Default("AlgorithmConfig", "input_units", "stock", "auto"),
    Default("AlgorithmConfig", "output_units", "stock", "env"),
    Default("PPOConfig", "adapt_loss_weights", False, True),
    Default("IMPALAConfig", "adapt_loss_weights", False, True),
    Default("DQNConfig", "unbiased_replay", False, True),
    Default("SACConfig", "unbiased_replay", False, True),
    Default("SACConfig", "td_error_loss_fn", "huber", "mse"),
    Default("SACConfig", "scale_critic_steps", False, True),
    Default("IQLConfig", "scale_critic_steps", False, True),
    Default("IQLConfig", "normalize_advantages", False, True),
    Default("MARWILConfig", "max_advantage_weight", None, 20.0),
    Default("MARWILConfig", "normalize_vf_loss", False, True),
)


def correct(config_class: type) -> None:
    """Has RLlib's config classes set our values last, so that a subclass can override them."""
    for base in config_class.__mro__:
        if base.__module__.startswith("ray.rllib.algorithms."):
            _set_last(base)


@functools.cache  # Once for each class.
def _set_last(config_class: Any) -> None:
    rows = [row for row in (*CORRECTED, *ADDED) if row.config == config_class.__name__]
    if not rows:
        return
    stock_init = config_class.__init__

    @functools.wraps(stock_init)
    def init(self: Any, *args: Any, **kwargs: Any) -> None:
        stock_init(self, *args, **kwargs)
        for row in rows:
            _set(self, row.setting, row.ours)

    config_class.__init__ = init
    for row in ADDED:
        if row in rows:  # For a config that was pickled before the setting existed.
            setattr(config_class, row.setting, row.stock)


def _set(config: Any, setting: str, value: Any) -> None:
    name, _, key = setting.partition(".")
    if not key:
        setattr(config, name, value)
    elif key in getattr(config, name):
        getattr(config, name)[key] = value


def as_in_stock_ray(config: Any) -> Any:
    """Gives a new config all of stock Ray's values, for comparisons."""
    for base in reversed(type(config).__mro__):
        for row in (*CORRECTED, *ADDED):
            if row.config == base.__name__:
                _set(config, row.setting, row.stock)
    return config


def keep_stored(config: Any, stored: Mapping[str, Any]) -> None:
    """A whole config that lacks an added setting was trained without it."""
    if "placement_strategy" in stored and "_disable_action_flattening" in stored:
        for row in ADDED:
            if row.setting not in stored and hasattr(type(config), row.setting):
                setattr(config, row.setting, getattr(type(config), row.setting))
