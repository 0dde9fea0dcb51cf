"""Each API stack's settings, in the terms of the other."""

from __future__ import annotations

import math
from typing import Any

from ray.rllib._distro.settings import model_keys, stored_connectors, values
from ray.rllib._distro.settings.values import Settings
from ray.rllib._distro.settings.wishes import IfSet, Impossible, Wish, Wishes, moved

# A dict for Tune may hold any key, and RLlib stores these without reading them.
_OTHER_NAMES = {
    "num_sgd_iter": "num_epochs",
    "sgd_minibatch_size": "minibatch_size",
    "num_rollout_workers": "num_env_runners",
    "num_envs_per_worker": "num_envs_per_env_runner",
    "optimization_config": "optimization",
    "model_config_dict": "_model_config",
    "env_to_module_connector": "_env_to_module_connector",
    "module_to_env_connector": "_module_to_env_connector",
    "learner_connector": "_learner_connector",
    "learner_class": "_learner_class",
}
_SAC_RATES = {
    "actor_lr": "actor_learning_rate",
    "critic_lr": "critic_learning_rate",
    "alpha_lr": "entropy_learning_rate",
}
_SCHEDULES = {"lr": "lr_schedule", "entropy_coeff": "entropy_coeff_schedule"}
_EPSILON_KEYS = {
    "type",
    "initial_epsilon",
    "final_epsilon",
    "warmup_timesteps",
    "epsilon_timesteps",
}
_FILTERS = ("MeanStdFilter", "ConcurrentMeanStdFilter")


def wishes(settings: Settings) -> Wishes:
    """Each is granted before the next one is worked out."""
    for rule in (
        _other_names,
        _batch_size,
        model_keys.wishes,
        _schedules,
        _rates,
        _exploration,
        _priorities,
        _filter,
        _clipped_rewards,
        _clipped_gradients,
        _plain_advantages,
    ):
        yield from rule(settings)


def _other_names(settings: Settings) -> Wishes:
    for other, name in _OTHER_NAMES.items():
        if settings.is_set(other) and name in vars(settings.config):
            yield Wish(other, name, vars(settings.config)[other])


def _batch_size(settings: Settings) -> Wishes:
    config, each = settings.config, "_train_batch_size_per_learner"
    size, learners = config._train_batch_size_per_learner, config.num_learners or 1
    if size is None or settings.is_of("DreamerV3"):
        return
    if not settings.on_new_stack:
        if settings.is_set(each):
            yield Wish(each, "train_batch_size", size * learners)
    elif settings.is_set("train_batch_size") and config.train_batch_size not in (None, size):
        yield Wish("train_batch_size", each, config.train_batch_size // learners)


def _schedules(settings: Settings) -> Wishes:
    config = settings.config
    for name, schedule_name in _SCHEDULES.items():
        value, schedule = values.read(config, name), vars(config).get(schedule_name)
        is_schedule = isinstance(value, list | tuple)
        if schedule_name not in vars(settings.defaults):
            if schedule is not None:
                yield Impossible(schedule_name, f"training({name}=...)")
            if is_schedule and not settings.on_new_stack:
                yield Impossible(name, "a fixed rate")
        elif schedule is None:
            if is_schedule and not settings.on_new_stack:
                yield from moved(name, {schedule_name: list(value)}, left=value[0][1])
        else:
            if not isinstance(schedule, list | tuple):  # The step at which it has fallen to 0.
                schedule = [[0, value], [schedule, 0.0]]
            if settings.is_set(name):
                yield Wish(schedule_name, name, schedule if is_schedule else schedule[0][1])
            if settings.on_new_stack:
                yield Wish(schedule_name, name, list(schedule), IfSet.REPLACE, for_good=True)
                yield from moved(schedule_name, {})
            elif is_schedule:
                yield from moved(name, {}, left=schedule[0][1])


def _rates(settings: Settings) -> Wishes:
    config = settings.config
    has_one_rate = config.lr is not None and settings.is_set("lr")
    if settings.is_of("IQL") and has_one_rate:
        yield from (Wish("lr", f"{part}_lr", config.lr) for part in ("actor", "critic", "value"))
    if not settings.is_of("SAC"):
        return
    if settings.on_new_stack:
        # That dict replaces the default whole, so the program has chosen each of its rates.
        chosen = config.optimization if settings.is_set("optimization") else {}
        for name, key in _SAC_RATES.items():
            if key in chosen:
                yield Wish(f"optimization.{key}", name, chosen[key])
        if config.lr is not None:  # CQL has a default for it, which stock Ray refuses.
            yield from moved("lr", dict.fromkeys(_SAC_RATES if has_one_rate else (), config.lr))
        return
    has_one_rate = has_one_rate and not settings.has_stock_default("lr")
    for name, key in _SAC_RATES.items():
        for source in [name] * settings.is_set(name) + ["lr"] * has_one_rate:
            rate = getattr(config, source)
            if isinstance(rate, list | tuple):
                yield Impossible(source, "a fixed rate")
            else:
                yield Wish(source, f"optimization.{key}", rate)


def _exploration(settings: Settings) -> Wishes:
    """What is not translated for the new API stack, RLlib itself refuses."""
    config = settings.config
    if not settings.on_new_stack:
        if settings.is_of("DQN") and settings.is_set("epsilon"):
            for key, value in _as_exploration_config(config.epsilon).items():
                yield Wish("epsilon", f"exploration_config.{key}", value)
    elif config.exploration_config:
        usual = settings.defaults._prior_exploration_config or {}
        asked = usual | config.exploration_config
        is_plain = asked.keys() <= _EPSILON_KEYS
        if asked == {"type": "StochasticSampling"}:
            yield from moved("exploration_config", {}, left={})
        elif asked.get("type") == usual.get("type") == "EpsilonGreedy" and is_plain:
            yield from moved("exploration_config", {"epsilon": _as_epsilon(asked)}, left={})


def _as_epsilon(exploration: dict[str, Any]) -> Any:
    first, last = exploration["initial_epsilon"], exploration["final_epsilon"]
    warmup = exploration.get("warmup_timesteps", 0)
    if first == last:
        return float(first)
    points = {0: first, warmup: first, warmup + max(exploration["epsilon_timesteps"], 1): last}
    return [[step, float(value)] for step, value in points.items()]


def _as_exploration_config(epsilon: Any) -> dict[str, Any]:
    points = [list(it) for it in epsilon] if isinstance(epsilon, list | tuple) else [[0, epsilon]]
    (_, first), (steps, last) = points[0], points[-1]
    found = {"type": "EpsilonGreedy", "initial_epsilon": first, "final_epsilon": last}
    if len(points) == 2:
        found["epsilon_timesteps"] = steps
    elif len(points) > 2:
        kind = "ray.rllib.utils.schedules.PiecewiseSchedule"
        found["epsilon_schedule"] = {"type": kind, "endpoints": points, "outside_value": last}
    return found


def _priorities(settings: Settings) -> Wishes:
    if not settings.is_of("DQN", "SAC") or settings.is_of("CQL"):
        return
    config = settings.config
    if "Prioritized" not in str(config.replay_buffer_config.get("type")):
        return
    for key in ("alpha", "beta"):
        paths = [f"replay_buffer_config.{key}", f"replay_buffer_config.prioritized_replay_{key}"]
        source, target = reversed(paths) if settings.on_new_stack else paths
        value, is_lacking = (
            values.read(config, source),
            values.read(config, target) is values.MISSING,
        )
        if settings.is_set(source) or (is_lacking and value is not values.MISSING):
            yield Wish(source, target, value)


def _filter(settings: Settings) -> Wishes:
    config, connector = settings.config, "_env_to_module_connector"
    own = config._env_to_module_connector
    if settings.on_new_stack:
        if config.observation_filter in _FILTERS:
            build = stored_connectors.with_filter(own, config.is_multi_agent)
            yield Wish("observation_filter", connector, build, IfSet.REPLACE)
    elif own is not None:
        names = stored_connectors.plain_names(own)
        # This stack flattens every observation, and then filters it.
        if names in (["MeanStdFilter"], ["FlattenObservations", "MeanStdFilter"]):
            yield Wish(connector, "observation_filter", "MeanStdFilter", IfSet.KEEP)
        elif names in ([], ["FlattenObservations"]):
            yield Wish(connector, "_disable_preprocessor_api", False)


def _clipped_rewards(settings: Settings) -> Wishes:
    config, limit = settings.config, settings.config.clip_rewards
    if limit is None:
        return
    if limit and config.input_ != "sampler":
        yield Impossible("clip_rewards", "a recording whose rewards are clipped")
    elif not settings.on_new_stack:
        if isinstance(limit, list | tuple):
            yield Impossible("clip_rewards", "one number, or gymnasium.wrappers.ClipReward")
        elif limit and type(limit) not in (bool, float):  # RLlib passes over any other number.
            yield Wish("clip_rewards", "clip_rewards", float(limit), IfSet.REPLACE)
        elif not limit and config.copy(copy_frozen=False).is_atari:  # It clips those regardless.
            yield Wish("clip_rewards", "clip_rewards", math.inf, IfSet.REPLACE)
    # With several steps in one, the learner gets only the sum of their rewards.
    elif limit and vars(config).get("n_step", 1) == 1 and not settings.is_of("DreamerV3"):
        build = stored_connectors.with_clipped_rewards(config._learner_connector, limit)
        yield Wish("clip_rewards", "_learner_connector", build, IfSet.REPLACE)


def _clipped_gradients(settings: Settings) -> Wishes:
    config = settings.config
    if settings.is_of("DreamerV3") and config.grad_clip:
        for part in ("world_model", "actor", "critic"):
            yield Wish("grad_clip", f"{part}_grad_clip_by_global_norm", config.grad_clip)
    if settings.is_of("IMPALA") and config.framework_str != "torch" and config.grad_clip is None:
        yield Wish("", "grad_clip", 1e9, IfSet.REPLACE)  # Its policies crash without a number.


def _plain_advantages(settings: Settings) -> Wishes:
    config = settings.config
    if settings.on_new_stack and settings.is_of("PPO") and not config.use_gae:
        yield Wish("use_gae", "lambda_", 1.0, IfSet.REPLACE if config.lambda_ != 1 else IfSet.KEEP)
