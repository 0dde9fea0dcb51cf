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


CORRECTED: tuple[Default, ...] = ()
# Stock Ray has no such settings, and behaves as with their `stock` value.
ADDED: tuple[Default, ...] = ()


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
            name, _, key = row.setting.partition(".")
            if not key:
                setattr(self, name, row.ours)
            elif key in getattr(self, name):
                getattr(self, name)[key] = row.ours

    config_class.__init__ = init
    for row in ADDED:
        if row in rows:  # For a config that was pickled before the setting existed.
            setattr(config_class, row.setting, row.stock)


def keep_stored(config: Any, stored: Mapping[str, Any]) -> None:
    """A whole config that lacks an added setting was trained without it."""
    if "placement_strategy" in stored and "_disable_action_flattening" in stored:
        for row in ADDED:
            if row.setting not in stored and hasattr(type(config), row.setting):
                setattr(config, row.setting, getattr(type(config), row.setting))
