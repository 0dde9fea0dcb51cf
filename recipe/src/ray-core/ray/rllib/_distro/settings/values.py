"""Reads and writes a config's settings by path. A dot leads into a dict: "model.use_lstm"."""

from __future__ import annotations

import dataclasses
from typing import Any

from ray.rllib._distro import own_code
from ray.rllib._distro.settings import defaults
from ray.rllib.core.rl_module.default_model_config import DefaultModelConfig

MISSING: Any = object()
MODEL_CONFIG = "_model_config"
MODEL_CONFIG_DEFAULTS = dataclasses.asdict(DefaultModelConfig())


def same(one: Any, other: Any) -> bool:
    """A list counts as the tuple with its items, because msgpack and JSON mix them up."""
    if isinstance(one, list | tuple) and isinstance(other, list | tuple):
        return len(one) == len(other) and all(map(same, one, other))
    if isinstance(one, dict) and isinstance(other, dict):
        return one.keys() == other.keys() and all(same(one[key], other[key]) for key in one)
    equal: Any = one is other or one == other
    return bool(equal.all() if hasattr(equal, "all") else equal)


def keys_of(config: Any, name: str) -> dict[str, Any]:
    """A DefaultModelConfig has every key, so only those that were changed count."""
    found = vars(config).get(name) or {}
    if dataclasses.is_dataclass(found):
        return {
            key: value
            for key, value in vars(found).items()
            if not same(value, MODEL_CONFIG_DEFAULTS.get(key, MISSING))
        }
    return dict(found)


def read(config: Any, path: str) -> Any:
    name, _, key = path.partition(".")
    return keys_of(config, name).get(key, MISSING) if key else vars(config).get(name, MISSING)


def in_effect(config: Any, path: str) -> Any:
    name, _, key = path.partition(".")
    if name == MODEL_CONFIG and key:
        return (MODEL_CONFIG_DEFAULTS | config.model_config).get(key, MISSING)
    return read(config, path)


def write(config: Any, path: str, value: Any) -> None:
    """Also into a frozen config. A dict is copied, because the program may use it elsewhere."""
    name, _, key = path.partition(".")
    if key:
        old: Any = vars(config).get(name) or {}
        if isinstance(old, DefaultModelConfig) and key in MODEL_CONFIG_DEFAULTS:
            field = MODEL_CONFIG_DEFAULTS[key] if value is MISSING else value
            value = dataclasses.replace(old, **{key: field})
        else:
            merged = (vars(old) if dataclasses.is_dataclass(old) else old) | {key: value}
            value = {each: part for each, part in merged.items() if part is not MISSING}
    vars(config)[name] = value


class Settings:
    """A config beside the defaults of its class."""

    def __init__(self, config: Any) -> None:
        classes = [kind for kind in type(config).__mro__ if own_code.is_rllibs(kind)]
        self.config = config
        self.on_new_stack = bool(config.enable_rl_module_and_learner)
        self.class_names = [kind.__name__ for kind in classes]
        self.defaults = classes[0]()
        if not (self.on_new_stack or self.defaults.exploration_config):
            self.defaults.exploration_config = self.defaults._prior_exploration_config

    def is_of(self, *algorithms: str) -> bool:
        return any(f"{name}Config" in self.class_names for name in algorithms)

    def has_stock_default(self, path: str) -> bool:
        """For a default that we correct."""
        rows = (row for row in defaults.CORRECTED if row.config in self.class_names)
        return any(row.setting == path and same(row.stock, read(self.config, path)) for row in rows)

    def is_set(self, path: str) -> bool:
        value = read(self.config, path)
        if not self.config.apply_all_settings and self.has_stock_default(path):
            return False  # An older checkpoint has it without anyone having set it.
        return value is not MISSING and not same(value, read(self.defaults, path))

    def set_keys(self, name: str) -> dict[str, Any]:
        found = keys_of(self.config, name)
        return {key: value for key, value in found.items() if self.is_set(f"{name}.{key}")}


def spelled(path: str) -> str:
    """As a program writes it."""
    name, _, key = path.partition(".")
    name = "optimization_config" if name == "optimization" else name.lstrip("_")
    return f'`{name}["{key}"]`' if key else f"`{name}`"
