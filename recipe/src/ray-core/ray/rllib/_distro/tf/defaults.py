"""Defaults and limits of RLlib with TensorFlow alone, which has only the old API stack."""

from __future__ import annotations

from typing import Any

from gymnasium import spaces
from ray.rllib._distro import flavour, own_code
from ray.rllib.utils.error import UnsupportedSpaceException
from ray.rllib.utils.spaces.simplex import Simplex

_TORCH_ONLY_CONFIGS = ("DreamerV3Config", "IQLConfig", "TQCConfig")


def active() -> bool:
    return bool(flavour.selected() == "tf")


def set_defaults(config: Any) -> None:
    if active():
        config.framework_str = "tf2"
        config.enable_rl_module_and_learner = False
        config.enable_env_runner_and_connector_v2 = False
        config.exploration_config = getattr(config, "_prior_exploration_config", None) or {
            "type": "StochasticSampling"
        }
        config._prior_exploration_config = None


def set_replay_defaults(config: Any) -> None:
    """Swaps the episode buffer for the old API stack's prioritized one."""
    if active():
        episodes = config.replay_buffer_config
        config.replay_buffer_config = {
            "type": "MultiAgentPrioritizedReplayBuffer",
            "capacity": episodes["capacity"],
            "prioritized_replay_alpha": episodes["alpha"],
            "prioritized_replay_beta": episodes["beta"],
            "prioritized_replay_eps": 1e-6,
        }


def validate(config: Any) -> None:
    """Refuses what would crash later, or be ignored in silence."""
    if not active():
        return
    names = [c.__name__ for c in type(config).__mro__ if own_code.is_rllibs(c)]
    for name in _TORCH_ONLY_CONFIGS:
        if name in names:
            _needs_torch(config, name.removesuffix("Config"))
    if config.enable_rl_module_and_learner or config.enable_env_runner_and_connector_v2:
        _needs_torch(config, "The new API stack")

    if config.apply_all_settings:
        _validate_learners(config)
    if own_code.surely_rllibs(config.algo_class):
        validate_algorithm(config, config.algo_class)
    if config.action_space is not None and own_code.surely_rllibs(config.algo_class):
        policy_class = config.algo_class.get_default_policy_class(config)
        validate_actions(policy_class, config.action_space)


def _validate_learners(config: Any) -> None:
    """The old API stack has one learner, which is the main process."""
    if config.num_aggregator_actors_per_learner:
        _needs_torch(config, "`num_aggregator_actors_per_learner`")
    if config.num_learners > 1 or (config.num_gpus_per_learner and not config.num_gpus):
        config._value_error(
            "`num_learners` and `num_gpus_per_learner` have no effect with TensorFlow, which runs "
            "on the old API stack. Use resources(num_gpus=...) instead, or install ray-rllib-torch."
        )


def validate_actions(policy_class: Any, space: Any) -> None:
    """Runs again for each policy, as the space is seldom known before the environment exists."""
    if not active():
        return
    name = (isinstance(policy_class, type) and own_code.policy_name(policy_class)) or ""
    discrete = isinstance(space, spaces.Discrete)
    vector = isinstance(space, spaces.Box | Simplex) and len(space.shape) == 1
    limits = {
        "DQNTFPolicy": (discrete, "a Discrete"),
        "SACTFPolicy": (discrete or vector, "a Discrete or a one-dimensional Box"),
        "CQLTFPolicy": (vector, "a one-dimensional Box"),
    }
    fits, wanted = limits.get(name, (True, ""))
    if not fits:
        algorithm = name.removesuffix("TFPolicy")
        raise UnsupportedSpaceException(
            f"Action space {space} is not supported for {algorithm}. Wrap the environment so "
            f"that it takes {wanted}, or use {'MARWIL' if algorithm == 'CQL' else 'PPO'}."
        )


def validate_algorithm(config: Any, algorithm_class: type) -> None:
    """Refuses what RLlib's own algorithms and policies cannot do. A user's may do more."""
    specs = config.policies.values() if isinstance(config.policies, dict) else ()
    own_policy = any(getattr(spec, "policy_class", None) for spec in specs)
    if not (active() and config._validate_config and own_code.is_rllibs(algorithm_class)):
        return
    names = [c.__name__ for c in type(config).__mro__ if own_code.is_rllibs(c)]
    algorithm = names[0].removesuffix("Config")
    replays = "DQNConfig" in names or "SACConfig" in names
    offline = "MARWILConfig" in names or "CQLConfig" in names
    models = [
        getattr(config, name, {}) for name in ("model", "policy_model_config", "q_model_config")
    ]
    for memory in ("use_lstm", "use_attention"):
        if replays and not own_policy and any(model.get(memory) for model in models):
            config._value_error(
                f"{algorithm} has no recurrent model with TensorFlow. Turn `{memory}` off and "
                "stack observations in a gymnasium wrapper, or use PPO, APPO or IMPALA."
            )
    if offline and config.input_ != "sampler":
        reads_past = config.get("input_units", "stock") == "stock" or callable(config.input_)
        if config.observation_filter != "NoFilter" and reads_past and config.apply_all_settings:
            config._value_error(
                f'With input_units="stock" or a reader of your own, {algorithm} reads its data '
                "past the observation filter, so it would act on other numbers than it learned "
                'from. Give `input_` the files, or set observation_filter="NoFilter".'
            )
        if len(config.policies) > 1 and not (config.in_evaluation or callable(config.input_)):
            config._value_error(
                f"{algorithm} trains one policy from recorded data. Train each policy in a run "
                "of its own, from that agent's data."
            )
    if "CQLConfig" in names and config.lagrangian:
        _needs_torch(config, "`lagrangian`")


def _needs_torch(config: Any, what: str) -> None:
    config._value_error(
        f"{what} needs PyTorch, and this RLlib is for TensorFlow. " + flavour.way_to("torch")
    )
