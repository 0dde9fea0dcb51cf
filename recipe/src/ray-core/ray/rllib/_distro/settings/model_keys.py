"""Translates between the old API stack's `model` and the new one's `model_config`."""

from __future__ import annotations

import dataclasses
from typing import Any

from ray.rllib._distro import own_code
from ray.rllib._distro.settings import values
from ray.rllib._distro.settings.values import MODEL_CONFIG, MODEL_CONFIG_DEFAULTS, Settings
from ray.rllib._distro.settings.wishes import IfSet, Impossible, Wish, Wishes

# From the old name. Any other key has the same name on both stacks.
_NEW_NAMES = {
    "post_fcnet_hiddens": "head_fcnet_hiddens",
    "post_fcnet_activation": "head_fcnet_activation",
    **{
        f"{old}_{old_part}_initializer{old_end}": f"{new}_{part}_initializer{end}"
        for old, new in [(it, it) for it in ("fcnet", "conv", "lstm")]
        + [("post_fcnet", "head_fcnet")]
        for old_part, part in [
            ("kernel" if old == "conv" else "weights", "kernel"),
            ("bias", "bias"),
        ]
        for old_end, end in [("", ""), ("_config", "_kwargs")]
    },
}
_OLD_NAMES = {new: old for old, new in _NEW_NAMES.items()}
# SAC's two networks have their own values of these, which hide those in `model`.
_OF_EACH_NETWORK = (
    "fcnet_hiddens",
    "fcnet_activation",
    "post_fcnet_hiddens",
    "post_fcnet_activation",
)
_CRITIC = {"fcnet_hiddens": "critic_hiddens", "fcnet_activation": "critic_activation"}

_MODULE = "a custom RLModule"
_PREVIOUS = "PrevActionsPrevRewards and FlattenObservations in `env_to_module_connector`"
_NOT_ON_NEW_STACK = {
    **dict.fromkeys(("use_attention", "no_final_linear", "encoder_latent_dim"), _MODULE),
    **dict.fromkeys(("custom_model", "custom_model_config", "custom_action_dist"), _MODULE),
    **dict.fromkeys(("dim", "grayscale"), "a gymnasium wrapper around the environment"),
    **dict.fromkeys(("lstm_use_prev_action", "lstm_use_prev_reward"), _PREVIOUS),
}
_NOT_ON_OLD_STACK = ("initializer", "layernorm", "log_std_clip_param", "encoder_latent_dim")


def wishes(settings: Settings) -> Wishes:
    if settings.is_of("PPO") and settings.is_set("vf_share_layers"):
        name = MODEL_CONFIG if settings.on_new_stack else "model"
        yield Wish("vf_share_layers", f"{name}.vf_share_layers", settings.config.vf_share_layers)
    yield from (_for_new_stack if settings.on_new_stack else _for_old_stack)(settings)


def _for_new_stack(settings: Settings) -> Wishes:
    config = settings.config
    if settings.is_of("DQN") and settings.is_set("hiddens"):
        yield from _new_key(settings, "hiddens", "head_fcnet_hiddens", config.hiddens)
    for key, value in settings.set_keys(MODEL_CONFIG).items():
        if _has_default_modules(config):
            yield from _new_key(settings, f"{MODEL_CONFIG}.{key}", key, value)
        if key in config._model_config_auto_includes and settings.is_set(key):
            yield Wish(key, f"{MODEL_CONFIG}.{key}", getattr(config, key))
    for key, value in settings.set_keys("model").items():
        # RLlib itself refuses a custom model, and copies the private keys there.
        if not key.startswith(("_", "custom_model")):
            yield from _new_key(settings, f"model.{key}", key, value)
    if settings.is_of("SAC"):
        yield from _networks_for_new_stack(settings)
    if "critic_hiddens" in config.model_config:  # Only the module learns what it observes.
        yield Wish("", f"{MODEL_CONFIG}.critic_is_required", True)


def _networks_for_new_stack(settings: Settings) -> Wishes:
    config = settings.config
    actor, critic = settings.set_keys("policy_model_config"), settings.set_keys("q_model_config")
    # These two keys shape the critic as well, unless it has layers of its own.
    changed = [
        key
        for key in _CRITIC.keys() & actor.keys()
        if not values.same(actor[key], values.in_effect(config, f"{MODEL_CONFIG}.{key}"))
    ]
    for key, value in actor.items():
        yield from _new_key(settings, f"policy_model_config.{key}", key, value)
    for key, value in critic.items():
        yield from _new_key(settings, f"q_model_config.{key}", _CRITIC.get(key, key), value)
    for key, critic_key in _CRITIC.items():
        for cause in sorted(changed)[:1]:
            source = f"policy_model_config.{cause}"
            own, other = config.policy_model_config.get(key), config.q_model_config.get(key)
            for target, value in (key, own), (critic_key, other):
                if value is not None:
                    yield Wish(source, f"{MODEL_CONFIG}.{target}", value, IfSet.KEEP)
    if "fcnet_activation" in critic:
        hiddens = config.q_model_config.get("fcnet_hiddens", [256, 256])
        source = "q_model_config.fcnet_activation"
        yield Wish(source, f"{MODEL_CONFIG}.critic_hiddens", hiddens, IfSet.KEEP)


def _new_key(settings: Settings, source: str, key: str, value: Any) -> Wishes:
    config, key = settings.config, _NEW_NAMES.get(key, key)
    in_spec = _keys_of_only_spec(config).get(key, value)
    if not source.startswith(MODEL_CONFIG) and not values.same(in_spec, value):
        yield Impossible(source, "the `model_config` of your RLModuleSpec")
    elif value and _has_default_modules(config) and (other := _instead_of(settings, key)):
        yield Impossible(source, other)
    else:
        yield Wish(source, f"{MODEL_CONFIG}.{key}", value)


def _instead_of(settings: Settings, key: str) -> str | None:
    """What to use, if the new API stack's default module does not read `key`."""
    config = settings.config
    if settings.is_of("DreamerV3") and key in MODEL_CONFIG_DEFAULTS:
        return "training(model_size=...)"
    if key.startswith("lstm_use_prev"):
        recurrent = config.model_config.get("use_lstm") or config.model.get("use_lstm")
        return _PREVIOUS if recurrent and not config._env_to_module_connector else None
    if key.startswith("head_fcnet") and "initializer" in key and not settings.is_of("DQN"):
        return _MODULE
    if key == "head_fcnet_use_layernorm" and settings.is_of("DQN", "SAC", "BC", "IQL"):
        return _MODULE
    return _NOT_ON_NEW_STACK.get(key)


def _specs(config: Any) -> list[Any]:
    spec = config._rl_module_spec
    inner = getattr(spec, "rl_module_specs", None)
    return list(inner.values()) if isinstance(inner, dict) else [inner or spec] if spec else []


def _has_default_modules(config: Any) -> bool:
    """A module or a catalog of the program's own may read any key."""
    classes = [it for spec in _specs(config) for it in (spec.module_class, spec.catalog_class)]
    chooser = type(config).get_default_rl_module_spec
    return all(map(own_code.is_rllibs, filter(None, [chooser, *classes])))


def _keys_of_only_spec(config: Any) -> dict[str, Any]:
    spec = config._rl_module_spec
    is_single = spec is not None and not hasattr(spec, "rl_module_specs")
    return values.keys_of(spec, "model_config") if is_single else {}


def _for_old_stack(settings: Settings) -> Wishes:
    config = settings.config
    for name in ("model", "policy_model_config", "q_model_config"):
        for key, value in settings.set_keys(name).items():
            if not (config.model.get("custom_model") or getattr(config, name).get("custom_model")):
                yield from _old_key(settings, f"{name}.{key}", key, value, into=name)
    own = settings.set_keys(MODEL_CONFIG)
    for key in sorted(own, key=lambda key: key not in _CRITIC.values()):  # The critic's go first.
        yield from _old_key(settings, f"{MODEL_CONFIG}.{key}", key, own[key], into="model")
    if dataclasses.is_dataclass(config._model_config) and not settings.is_of("DQN", "SAC"):
        # It shares layers unless told otherwise, whatever the algorithm's own default is.
        shares = values.in_effect(config, f"{MODEL_CONFIG}.vf_share_layers")
        yield Wish(MODEL_CONFIG, "model.vf_share_layers", shares, IfSet.KEEP)


def _old_key(settings: Settings, source: str, key: str, value: Any, into: str) -> Wishes:
    is_sac, is_translated = settings.is_of("SAC"), source.startswith(MODEL_CONFIG)
    if any(part in key for part in _NOT_ON_OLD_STACK) or (is_sac and "fusionnet" in key):
        if value and not values.same(value, MODEL_CONFIG_DEFAULTS.get(key)):
            yield Impossible(source, 'training(model={"custom_model": ...})')
    elif is_sac and key in _CRITIC.values():
        yield Wish(source, f"q_model_config.{key.replace('critic', 'fcnet')}", value)
    elif settings.is_of("DQN") and key == "head_fcnet_hiddens":
        yield Wish(source, "hiddens", value)
    elif is_translated and key in vars(settings.defaults) and key not in settings.defaults.model:
        yield Wish(source, key, value)  # Such as DQN's `dueling`.
    elif key == "conv_filters" and value and any(len(layer) > 3 for layer in value):
        paddings = ["same"] * (len(value) - 1) + ["valid"]  # As this stack always has them.
        if all(list(it[3:]) in ([], [pad]) for it, pad in zip(value, paddings, strict=True)):
            if_set = IfSet.REFUSE if is_translated else IfSet.REPLACE
            yield Wish(source, f"{into}.{key}", [list(it[:3]) for it in value], if_set)
        else:
            yield Impossible(source, 'filters whose last one alone has the padding "valid"')
    else:
        key = _OLD_NAMES.get(key, key)
        yield Wish(source, f"{into}.{key}", value)
        if is_sac and into == "model" and key in _OF_EACH_NETWORK:
            for network in ("policy_model_config", "q_model_config"):
                yield Wish(source, f"{network}.{key}", value, IfSet.KEEP)
