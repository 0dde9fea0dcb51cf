"""Refuses what the new API stack's algorithms would crash on, and says what to change."""

from __future__ import annotations

from typing import Any

from gymnasium.spaces import Box, Discrete
from ray.rllib._distro import own_code

_PACKAGE = "ray.rllib.algorithms."
_NAMES = {"dreamerv3": "DreamerV3"}
_ACTIONS = {
    "DQN": (Discrete,),
    "SAC": (Box, Discrete),
    "DreamerV3": (Box, Discrete),
    "TQC": (Box,),
    "CQL": (Box,),
    "IQL": (Box,),
}
_WITHOUT_LSTM = ("SAC", "TQC", "CQL", "IQL")
_OFFLINE = ("BC", "MARWIL", "CQL", "IQL")


def _algorithm_of(kind: type) -> str | None:
    """The algorithm whose package defines this class. A user's class may do more."""
    if not kind.__module__.startswith(_PACKAGE):
        return None
    package = kind.__module__.removeprefix(_PACKAGE).partition(".")[0]
    return _NAMES.get(package, package.upper())


def validate(config: Any, algorithm_class: type | None = None) -> None:
    """Until the algorithm's class is known, a subclass gets the benefit of the doubt."""
    if algorithm_class is None and own_code.surely_rllibs(config.algo_class):
        algorithm_class = config.algo_class
    if not (config.enable_rl_module_and_learner and config._validate_config and algorithm_class):
        return
    name = _algorithm_of(algorithm_class)
    if config.num_aggregator_actors_per_learner and name not in (None, "APPO", "IMPALA"):
        config._value_error(
            f"Only APPO and IMPALA use aggregator actors. For {name}, set "
            "`learners(num_aggregator_actors_per_learner=0)`."
        )
    if name in ("DQN", "SAC", "TQC") and not config.in_evaluation:
        _validate_replay(name, config)
    if name == "CQL" and config.n_step != 1 and config.input_read_episodes:
        config._value_error("CQL would discount several steps as if they were one. Set n_step=1.")
    if name in ("APPO", "IMPALA") and config.shuffle_batch_per_epoch and config.num_epochs > 1:
        config._value_error(
            f"{name} learns from steps in their order. Set shuffle_batch_per_epoch=False."
        )
    own_reader = config.prelearner_class or config.offline_data_class
    reads_steps = config.is_offline and not (config.input_read_episodes or config.in_evaluation)
    if name in _OFFLINE and len(config.policies) > 1 and reads_steps and not own_reader:
        config._value_error(
            f"{name} cannot read recordings of several agents. Train one policy at a "
            "time, without `multi_agent(...)`, or give `offline_data(prelearner_class=...)`."
        )


def _validate_replay(name: str, config: Any) -> None:
    buffer = config.replay_buffer_config.get("type")
    recurrent = (
        name == "DQN" and config._rl_module_spec is None and config.model_config.get("use_lstm")
    )
    if recurrent and config.is_multi_agent:
        config._value_error(
            "No replay buffer for several agents gives the sequences that an LSTM needs. "
            "Set use_lstm=False, or use PPO."
        )
    if recurrent and buffer == "PrioritizedEpisodeReplayBuffer":
        config._value_error(
            f"{buffer} gives no sequences, which an LSTM needs. Set "
            "`training(replay_buffer_config={'type': 'EpisodeReplayBuffer'})`."
        )
    if config.is_multi_agent and buffer in (
        "EpisodeReplayBuffer",
        "PrioritizedEpisodeReplayBuffer",
    ):
        wanted = {**config.replay_buffer_config, "type": f"MultiAgent{buffer}"}
        config._value_error(
            f"{buffer} holds the episodes of one agent. For several, set "
            f"`training(replay_buffer_config={wanted})`."
        )


def validate_module(spec: Any) -> None:
    """For an RLModuleSpec, which is the first to know both the spaces and the model."""
    name = _algorithm_of(spec.module_class)
    if name is None or (spec.catalog_class and not _algorithm_of(spec.catalog_class)):
        return
    actions, allowed = spec.action_space, _ACTIONS.get(name)
    if allowed and not isinstance(actions, allowed):
        kinds = " or ".join(kind.__name__ for kind in allowed)
        raise ValueError(
            f"{name} needs a {kinds} action space, and got {actions}. Convert the actions "
            f"with a gymnasium.ActionWrapper, or use {'MARWIL' if name in _OFFLINE else 'PPO'}."
        )
    if name in _WITHOUT_LSTM and (spec._get_model_config() or {}).get("use_lstm"):
        raise ValueError(
            f"{name} has no recurrent model. Set use_lstm=False, and give it memory with "
            "gymnasium.wrappers.FrameStackObservation."
        )
    _validate_observations(name, spec.observation_space)


def _validate_observations(name: str, space: Any) -> None:
    if name == "DreamerV3":
        takes = "a vector or a 64x64 image"
        fits = space.shape and (len(space.shape) not in (2, 3) or space.shape[:2] == (64, 64))
    else:
        takes = "a vector or an image (a Box of one or three dimensions)"
        fits = isinstance(space, Box) and len(space.shape) in (1, 3)
    if fits:
        return
    raise ValueError(
        f"No default encoder config for obs space={space}: {name}'s model takes {takes}. "
        "Import FlattenObservations from ray.rllib.connectors.env_to_module, and set "
        "`env_runners(env_to_module_connector=lambda *_: FlattenObservations())`, with "
        "multi_agent=True for several agents."
    )


def refuse_policy(config: Any) -> None:
    """For the methods of Algorithm that need a Policy, which only the old API stack has."""
    if config.enable_env_runner_and_connector_v2:
        # An AttributeError, as stock Ray raises, because callers probe for the stack by it.
        raise AttributeError(
            "The new API stack has no Policy, which get_policy(), compute_single_action(), "
            "compute_actions() and export_policy_model() need. To act, save a checkpoint and "
            "call `rllib_evaluate.load(checkpoint).act(observation)`. The bare model, "
            "`algorithm.get_module().forward_inference`, skips the connectors, and so any filter "
            "and the scaling of actions. To save that model alone, call "
            "`algorithm.get_module().save_to_path(folder)`. "
            "For a file that acts without Ray, run `rllib-export` on a checkpoint."
        )
