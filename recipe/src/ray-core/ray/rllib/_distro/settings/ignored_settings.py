"""The settings that RLlib accepts and does not read, each with the one to use, if any.

A table goes from the name of a config's class, or of one of its bases, to such settings.
What counterparts.py has translated is passed over. tests/data/read_settings.txt lists all the
other settings.
"""

from __future__ import annotations

import logging
from typing import Any

from ray.rllib._distro import own_code
from ray.rllib._distro.settings import values
from ray.rllib._distro.settings.values import Settings
from ray.util.debug import log_once

logger = logging.getLogger(__name__)

Table = dict[str, dict[str, str | None]]

_MODEL = "training(model={...})"
_WRAPPER = "a gymnasium wrapper around the environment"
_POLICY = "a custom Policy class"
_INPUT = "offline_data(input_=..., input_config={...})"
_LEARNER = "a custom Learner class"
_OUTPUT = "offline_data(output=..., output_config={...})"
_REPLAY = "training(replay_buffer_config={...})"
_OF_READING = ("offline_data_class", "shuffle_buffer_size")
_WAY_OUT = (
    "To ignore such settings as stock Ray does, for example to restore an older checkpoint, set "
    "`config.apply_all_settings = False`."
)


def _all(names: str, counterpart: str | None = None) -> dict[str, str | None]:
    return dict.fromkeys(names.split(), counterpart)


# Their own places in the config are deprecated, and only the old API stack's DQN looks there.
_OF_THE_BUFFER = _all(
    "buffer_size prioritized_replay prioritized_replay_alpha prioritized_replay_beta "
    "prioritized_replay_eps replay_sequence_length",
    _REPLAY,
) | {
    "learning_starts": "training(num_steps_sampled_before_learning_starts=...)",
    "replay_batch_size": "training(train_batch_size=...)",
}
NOT_ON_OLD_STACK: Table = {
    "AlgorithmConfig": {
        "_rl_module_spec": 'training(model={"custom_model": ...})',
        "algorithm_config_overrides_per_module": "multi_agent(policies={...})",
        "num_learners": "resources(num_gpus=...)",
        "num_gpus_per_learner": "resources(num_gpus=...)",
        "num_cpus_per_learner": "resources(num_cpus_for_main_process=...)",
        "custom_resources_per_learner": "resources(custom_resources_for_main_process=...)",
        "local_gpu_idx": "the variable CUDA_VISIBLE_DEVICES",
        "num_aggregator_actors_per_learner": None,
        "max_requests_in_flight_per_aggregator_actor": None,
        "max_requests_in_flight_per_learner": None,
        "never_skip_update": None,
        "_learner_class": _POLICY,
        "_learner_connector": _POLICY,
        "add_default_connectors_to_learner_pipeline": _POLICY,
        "learner_config_dict": _POLICY,
        "_env_to_module_connector": f"`observation_filter`, or {_WRAPPER},",
        "_module_to_env_connector": _WRAPPER,
        "grad_clip_by": "training(grad_clip=...) alone",
        "burn_in_len": 'training(replay_buffer_config={"replay_burn_in": ...})',
        "circular_buffer_num_batches": "training(minibatch_buffer_size=...)",
        "circular_buffer_iterations_per_batch": "training(num_epochs=...)",
        "input_read_method": _INPUT,
        "input_read_method_kwargs": _INPUT,
        "input_read_schema": _INPUT,
        "input_read_episodes": _INPUT,
        "episode_lookback_horizon": "the model's view requirements",
        "shuffle_batch_per_epoch": None,
        **_all(
            "add_default_connectors_to_env_to_module_pipeline gym_env_vectorize_mode "
            "add_default_connectors_to_module_to_env_pipeline",
            _WRAPPER,
        ),
        **_all(
            "merge_env_runner_states broadcast_env_runner_states",
            "env_runners(use_worker_filter_stats=..., update_worker_filter_stats=...)",
        ),
        **_all(
            "torch_compile_learner_what_to_compile torch_compile_learner_dynamo_backend "
            "torch_compile_learner_dynamo_mode torch_ddp_kwargs torch_skip_nan_gradients "
            "_torch_grad_scaler_class _torch_lr_scheduler_classes log_gradients",
            _POLICY,
        ),
        **_all(
            "offline_data_class input_read_sample_batches input_read_batch_size input_filesystem "
            "input_filesystem_kwargs input_compress_columns materialize_data map_batches_kwargs "
            "materialize_mapped_data iter_batches_kwargs ignore_final_observation "
            "prelearner_class prelearner_buffer_class prelearner_buffer_kwargs "
            "prelearner_use_recorded_module_states dataset_num_iters_per_learner",
            _INPUT,
        ),
        **_all(
            "output_max_rows_per_file output_write_remaining_data output_write_method "
            "output_write_method_kwargs output_filesystem output_filesystem_kwargs "
            "output_write_episodes",
            _OUTPUT,
        ),
        **_all(
            "offline_evaluation_interval offline_evaluation_type offline_eval_runner_class "
            "offline_loss_for_module_fn num_offline_eval_runners offline_evaluation_duration",
            "evaluation(off_policy_estimation_methods={...})",
        ),
        **_all("episodes_to_numpy use_env_runner_state_server _use_msgpack_checkpoints"),
    },
    "IMPALAConfig": {"minibatch_size": "training(train_batch_size=...)"},
    "APPOConfig": _all("use_circular_buffer simple_queue_size", "training(learner_queue_size=...)"),
    "MARWILConfig": _all("burnin_len lambda_"),
    "SACConfig": _OF_THE_BUFFER,
    "CQLConfig": _all("deterministic_backup"),
}
_EPOCHS = _all("num_epochs minibatch_size shuffle_batch_per_epoch", "training_intensity")
_DATASET = _all(
    "num_epochs minibatch_size shuffle_batch_per_epoch", "dataset_num_iters_per_learner"
)
NOT_ON_NEW_STACK: Table = {
    "AlgorithmConfig": {
        **_OF_THE_BUFFER,
        "num_gpus": "learners(num_gpus_per_learner=...)",
        "observation_filter": "a MeanStdFilter in env_runners(env_to_module_connector=...)",
        "clip_rewards": "gymnasium.wrappers.ClipReward",
        "output_max_file_size": "offline_data(output_max_rows_per_file=...)",
        "output_config": "offline_data(output_write_method_kwargs={...})",
        "input_config": "offline_data(input_read_method_kwargs={...})",
        "shuffle_buffer_size": "offline_data(iter_batches_kwargs={...})",
        **_all(
            "extra_python_environs_for_driver extra_python_environs_for_worker",
            'ray.init(runtime_env={"env_vars": {...}})',
        ),
        **_all(
            "remote_worker_envs remote_env_batch_wait_ms",
            'env_runners(gym_env_vectorize_mode="async")',
        ),
        **_all(
            "use_worker_filter_stats update_worker_filter_stats",
            "env_runners(merge_env_runner_states=..., broadcast_env_runner_states=...)",
        ),
        **_all(
            "preprocessor_pref observation_fn sample_collector postprocess_inputs",
            "env_runners(env_to_module_connector=...)",
        ),
        **_all(
            "_fake_gpus eager_tracing eager_max_retraces tf_session_args local_tf_session_args "
            "compress_observations sampler_perf_stats_ema_coef policy_map_capacity fake_sampler "
            "policy_states_are_swappable offline_sampling export_native_model_files "
            "checkpoint_trainable_policies_only keep_per_episode_custom_metrics render_env"
        ),
    },
    "IMPALAConfig": {
        **_all("opt_type decay momentum epsilon _separate_vf_optimizer _lr_vf", _LEARNER),
        **_all(
            "timeout_s_sampler_manager num_multi_gpu_tower_stacks minibatch_buffer_size "
            "replay_buffer_num_slots learner_queue_timeout"
        ),
    },
    "APPOConfig": {"learner_queue_size": "training(simple_queue_size=...)"},
    "DQNConfig": {
        **_EPOCHS,
        **_all("adam_epsilon before_learn_on_batch", _LEARNER),
        **_all("noisy sigma0 categorical_distribution_temperature", "training(epsilon=...)"),
    },
    "SACConfig": {**_EPOCHS, **_all("_deterministic_loss _use_beta_distribution")},
    "TQCConfig": {"twin_q": "training(n_critics=...)"},
    "DreamerV3Config": {
        **_all("lr", "training(world_model_lr=..., actor_lr=..., critic_lr=...)"),
        **_all("grad_clip_by", "training(grad_clip=...) alone"),
        **_all("_train_batch_size_per_learner train_batch_size", "training(batch_size_B=...)"),
        **_all("num_epochs minibatch_size shuffle_batch_per_epoch", "training_ratio"),
        **_all("train_critic intrinsic_rewards_scale use_float16"),
    },
    "MARWILConfig": _DATASET,
    "CQLConfig": {**_DATASET, **_all("lagrangian lagrangian_thresh n_step", "min_q_weight")},
    "IQLConfig": _all(
        "bc_logstd_coeff vf_coeff burnin_len lambda_ moving_average_sqd_adv_norm_start "
        "moving_average_sqd_adv_norm_update_rate"
    ),
}
NOT_ON_EITHER: Table = {
    "AlgorithmConfig": {
        "optimizer": "a custom Learner or Policy class",
        "env_task_fn": "callbacks(on_train_result=...)",
        **_all(
            "torch_compile_worker torch_compile_worker_dynamo_backend action_mask_key "
            "torch_compile_worker_dynamo_mode input_spaces_jsonable prelearner_module_synch_period"
        ),
    },
    "IMPALAConfig": _all("timeout_s_aggregator_manager"),
    "APPOConfig": {
        **_all("use_gae lambda_", "training(vtrace_clip_rho_threshold=...)"),
        "target_worker_clipping": "training(clip_param=...)",
    },
    "CQLConfig": _all("training_intensity num_steps_sampled_before_learning_starts"),
}


# These cannot change what is trained, so they get a warning. Any other is refused.
_HARMLESS = _all(
    """
    num_learners num_gpus_per_learner num_cpus_per_learner custom_resources_per_learner
    local_gpu_idx num_aggregator_actors_per_learner max_requests_in_flight_per_aggregator_actor
    max_requests_in_flight_per_learner num_gpus _fake_gpus num_multi_gpu_tower_stacks
    never_skip_update episode_lookback_horizon gym_env_vectorize_mode episodes_to_numpy
    add_default_connectors_to_learner_pipeline add_default_connectors_to_env_to_module_pipeline
    add_default_connectors_to_module_to_env_pipeline learner_config_dict log_gradients
    torch_compile_learner_what_to_compile torch_compile_learner_dynamo_backend torch_ddp_kwargs
    torch_compile_learner_dynamo_mode torch_compile_worker torch_compile_worker_dynamo_backend
    torch_compile_worker_dynamo_mode use_env_runner_state_server _use_msgpack_checkpoints
    input_read_sample_batches input_read_batch_size input_compress_columns input_spaces_jsonable
    materialize_data materialize_mapped_data map_batches_kwargs iter_batches_kwargs
    ignore_final_observation prelearner_module_synch_period dataset_num_iters_per_learner
    postprocess_inputs offline_sampling output_max_rows_per_file output_write_remaining_data
    output_write_method output_write_method_kwargs output_filesystem output_filesystem_kwargs
    output_write_episodes output_max_file_size output_config offline_evaluation_interval
    offline_evaluation_type offline_eval_runner_class offline_loss_for_module_fn
    num_offline_eval_runners offline_evaluation_duration use_circular_buffer simple_queue_size
    circular_buffer_num_batches remote_worker_envs remote_env_batch_wait_ms preprocessor_pref
    eager_tracing eager_max_retraces tf_session_args local_tf_session_args compress_observations
    sampler_perf_stats_ema_coef policy_map_capacity policy_states_are_swappable render_env
    export_native_model_files checkpoint_trainable_policies_only keep_per_episode_custom_metrics
    timeout_s_sampler_manager timeout_s_aggregator_manager minibatch_buffer_size action_mask_key
    replay_buffer_num_slots learner_queue_timeout learner_queue_size training_intensity
    num_steps_sampled_before_learning_starts
    """
)
# And these only tune something that is itself refused.
_HARMLESS |= _all("decay momentum epsilon _lr_vf sigma0 lagrangian_thresh intrinsic_rewards_scale")
HARMLESS = frozenset(_HARMLESS)

# Each policy or module may have settings of its own, but RLlib reads these for the whole run only.
_OF_THE_WHOLE_RUN = _all(
    "_model_config model_config train_batch_size train_batch_size_per_learner num_epochs "
    "minibatch_size lr_schedule entropy_coeff_schedule exploration_config lambda lambda_"
)


def changed(settings: Settings) -> dict[str, str | None]:
    """The settings that were changed, and that this API stack does not read."""
    found = {name: other for name, other in _unread(settings).items() if settings.is_set(name)}
    return {
        name: other
        for name, other in found.items()
        if name in vars(settings.defaults) and not _asks_for_nothing(settings, name)
    } | _ignored_overrides(settings)


def _unread(settings: Settings) -> dict[str, str | None]:
    tables = NOT_ON_EITHER, NOT_ON_NEW_STACK if settings.on_new_stack else NOT_ON_OLD_STACK
    found: dict[str, str | None] = {}
    for kind in reversed(settings.class_names):
        for table in tables:
            found |= table.get(kind, {})
    return found


def _asks_for_nothing(settings: Settings, name: str) -> bool:
    """Whether it has stock Ray's default, or says what happens anyway."""
    value = values.read(settings.config, name)
    anyway = {
        "num_learners": [0, 1],
        "num_gpus": [0],
        "clip_rewards": [False, 0],
        "num_steps_sampled_before_learning_starts": [0],
        "minibatch_size": [settings.config.train_batch_size],
        "input_read_method": ["read_json"],
    }
    if value is None or settings.has_stock_default(name):
        return True
    return any(values.same(value, it) for it in anyway.get(name, ()))


def _ignored_overrides(settings: Settings) -> dict[str, str | None]:
    config = settings.config
    found: dict[str, str | None] = {}
    specs = config.policies if isinstance(config.policies, dict) else {}
    for policy, spec in specs.items():
        own = spec[3] if isinstance(spec, list | tuple) else getattr(spec, "config", None)
        if not settings.on_new_stack:
            unread = _unread(settings) | {"_model_config": _MODEL}
            names = unread.keys() & _differing(config, own) - HARMLESS
            found |= {f"{name} of {policy}": unread[name] for name in names}
            continue
        counterpart = "rl_module(algorithm_config_overrides_per_module=...), or an RLModuleSpec"
        taken = config.algorithm_config_overrides_per_module.get(policy, {})
        names = {it for it in _differing(config, own) if it not in taken} - HARMLESS
        found |= {f"{name} of {policy}": counterpart for name in names}
    if settings.on_new_stack:
        unread = _unread(settings) | _OF_THE_WHOLE_RUN | _all("gamma" * settings.is_of("PPO"))
        for module, own in config.algorithm_config_overrides_per_module.items():
            names = unread.keys() & _differing(config, own) - HARMLESS
            counterpart = "one value for all modules, or each module's own RLModuleSpec"
            found |= {f"{name} of {module}": counterpart for name in names}
    return found


def _differing(config: Any, overrides: Any) -> set[str]:
    """A whole config, as a checkpoint has for each policy, is no list of overrides."""
    if not isinstance(overrides, dict) or "placement_strategy" in overrides:
        return set()
    return {name for name, it in overrides.items() if not values.same(it, config.get(name))}


def _matters(settings: Settings, name: str) -> bool:
    config = settings.config
    if name.startswith(("input_", "prelearner_")) or name in _OF_READING:
        return config.input_ != "sampler" and name not in HARMLESS
    if name.endswith(("_filter_stats", "_env_runner_states")):
        return bool(config.observation_filter != "NoFilter")
    if name == "clip_rewards":
        return not settings.is_of("BC")
    if name == "grad_clip_by":
        return config.grad_clip is not None
    if name == "shuffle_batch_per_epoch":
        return bool(config.num_epochs > 1 or config.minibatch_size)
    return name not in HARMLESS


def _may_read_them(settings: Settings, algorithm_class: type | None) -> bool:
    """Whether the program has a class of its own that is given the config to train with."""
    config = settings.config
    if algorithm_class is None and not own_code.surely_rllibs(config.algo_class):
        return True  # The algorithm asks again, with its class.
    classes = [algorithm_class, type(config), config.env_runner_cls]
    if settings.on_new_stack:
        classes += [config._learner_class, config.offline_data_class, config.prelearner_class]
    elif isinstance(config.policies, dict):
        classes += [
            spec[0] if isinstance(spec, list | tuple) else getattr(spec, "policy_class", None)
            for spec in config.policies.values()
        ]
    # Tune and Ray derive classes of their own for an actor.
    classes = [getattr(kind, "__ray_actor_class__", kind) for kind in classes if kind]
    return not all(map(own_code.is_rllibs, classes))


def report(
    settings: Settings, ignored: dict[str, str | None], algorithm_class: type | None
) -> None:
    config, refused = settings.config, []
    for name, other in sorted(ignored.items()):
        path, of, owner = name.partition(" of ")
        stack = "new" if settings.on_new_stack else "old"
        advice = f"Use {other} instead." if other else "Leave it out."
        message = f"{values.spelled(path)}{of}{owner} has no effect on the {stack} API stack."
        if not (config.apply_all_settings and _matters(settings, name)):
            warn(name, f"{message} {advice}")
        elif _may_read_them(settings, algorithm_class):
            warn(name, f"{message[:-1]}, unless a class of your own reads it. {advice}")
        else:
            refused.append(f"{message} {advice}")
    if refused:
        config._value_error("\n".join([*refused, _WAY_OUT]))


def warn(name: str, message: str) -> None:
    if log_once(f"ignored_setting_{name}"):
        logger.warning(message)
