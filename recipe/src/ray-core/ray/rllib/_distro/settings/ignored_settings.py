"""The settings that RLlib accepts and does not read, each with the one to use, if any.

A table goes from the name of a config's class, or of one of its bases, to such settings.
tests/data/read_settings.txt lists all the others.
"""

from __future__ import annotations

import logging
from typing import Any

import tree
from ray.rllib._distro import own_code
from ray.util.debug import log_once

logger = logging.getLogger(__name__)

Table = dict[str, dict[str, str | None]]

_MODEL = "training(model={...})"
_WRAPPER = "a gymnasium wrapper around the environment"
_POLICY = "a custom Policy class"
_OPTIMIZATION = "training(optimization_config={...})"
_INPUT = "offline_data(input_=..., input_config={...})"
_MODEL_CONFIG = "rl_module(model_config={...})"
_LEARNER = "a custom Learner class"
_CALLBACKS = "callbacks(callbacks_class=...)"
_OUTPUT = "offline_data(output=..., output_config={...})"
_RATES = "training(actor_lr=..., critic_lr=...)"


def _all(names: str, counterpart: str | None = None) -> dict[str, str | None]:
    return dict.fromkeys(names.split(), counterpart)


# Only the new API stack reads these. The TensorFlow flavour refuses them.
NEW_STACK: Table = {
    "AlgorithmConfig": {
        "_model_config": _MODEL,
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
        "_env_to_module_connector": _WRAPPER,
        "_module_to_env_connector": _WRAPPER,
        "_train_batch_size_per_learner": "training(train_batch_size=...)",
        "grad_clip_by": "training(grad_clip=...) alone",
        "actor_lr": _OPTIMIZATION,
        "critic_lr": _OPTIMIZATION,
        "alpha_lr": _OPTIMIZATION,
        "burn_in_len": 'training(replay_buffer_config={"replay_burn_in": ...})',
        "circular_buffer_num_batches": "training(minibatch_buffer_size=...)",
        "circular_buffer_iterations_per_batch": "training(num_epochs=...)",
        "input_read_method": _INPUT,
        "input_read_method_kwargs": _INPUT,
        "input_read_schema": _INPUT,
        "input_read_episodes": _INPUT,
    },
    "DQNConfig": {"epsilon": "env_runners(exploration_config={...})"},
    "SACConfig": {"lr": _OPTIMIZATION},
}
# Nor does the old API stack read these.
NOT_ON_OLD_STACK: Table = {
    "AlgorithmConfig": {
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
            "callbacks_on_environment_created callbacks_on_episode_created "
            "callbacks_on_episode_start callbacks_on_episode_step callbacks_on_episode_end "
            "callbacks_on_sample_end",
            _CALLBACKS,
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
    "CQLConfig": _all("deterministic_backup"),
}
_EPOCHS = _all("num_epochs minibatch_size shuffle_batch_per_epoch", "training_intensity")
_DATASET = _all(
    "num_epochs minibatch_size shuffle_batch_per_epoch", "dataset_num_iters_per_learner"
)
NOT_ON_NEW_STACK: Table = {
    "AlgorithmConfig": {
        "model": _MODEL_CONFIG,
        "num_gpus": "learners(num_gpus_per_learner=...)",
        "observation_filter": "a MeanStdFilter in env_runners(env_to_module_connector=...)",
        "clip_rewards": "gymnasium.wrappers.ClipReward",
        "output_max_file_size": "offline_data(output_max_rows_per_file=...)",
        "output_config": "offline_data(output_write_method_kwargs={...})",
        "input_config": "offline_data(input_read_method_kwargs={...})",
        "shuffle_buffer_size": "offline_data(iter_batches_kwargs={...})",
        "actions_in_input_normalized": "a recording whose actions are scaled to [-1, 1]",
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
    "PPOConfig": {"use_gae": "training(lambda_=1.0)"},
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
        "hiddens": 'rl_module(model_config={"head_fcnet_hiddens": ...})',
        **_all("noisy sigma0 categorical_distribution_temperature", "training(epsilon=...)"),
    },
    "SACConfig": {
        **_EPOCHS,
        "policy_model_config": _MODEL_CONFIG,
        "optimization": _RATES,
        **_all("_deterministic_loss _use_beta_distribution"),
    },
    "DreamerV3Config": {
        **_all("lr", "training(world_model_lr=..., actor_lr=..., critic_lr=...)"),
        **_all("grad_clip grad_clip_by", "training(actor_grad_clip_by_global_norm=...)"),
        **_all("_train_batch_size_per_learner train_batch_size", "training(batch_size_B=...)"),
        **_all("num_epochs minibatch_size shuffle_batch_per_epoch", "training_ratio"),
        **_all("train_critic intrinsic_rewards_scale use_float16"),
    },
    "MARWILConfig": _DATASET,
    "CQLConfig": {**_DATASET, **_all("lagrangian lagrangian_thresh n_step", "min_q_weight")},
    "IQLConfig": {"lr": _RATES, **_all("bc_logstd_coeff vf_coeff burnin_len")},
}
NOT_ON_EITHER: Table = {
    "AlgorithmConfig": {
        "optimizer": "a custom Learner or Policy class",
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


def changed(config: Any, *tables: Table) -> dict[str, str | None]:
    """Those of the tables' settings that differ from their defaults."""
    classes = [kind for kind in type(config).__mro__ if own_code.is_rllibs(kind)]
    defaults, found = vars(classes[0]()), {}
    for kind in reversed(classes):
        for table in tables:
            found.update(table.get(kind.__name__, {}))
    # By their leaves, because msgpack and JSON turn tuples into lists.
    return {
        name: counterpart
        for name, counterpart in found.items()
        if name in defaults and tree.flatten(getattr(config, name)) != tree.flatten(defaults[name])
    }


def warn(config: Any) -> None:
    if config.enable_rl_module_and_learner:
        stack, ignored = "new", changed(config, NOT_ON_EITHER, NOT_ON_NEW_STACK)
        if config._train_batch_size_per_learner is not None:
            counterpart = "training(train_batch_size_per_learner=...)"
            ignored |= changed(config, {"AlgorithmConfig": {"train_batch_size": counterpart}})
        if not getattr(config, "_critic", None):
            counterpart = 'rl_module(model_config={"critic_hiddens": ...})'
            ignored |= changed(config, {"SACConfig": {"q_model_config": counterpart}})
    else:
        stack, ignored = "old", changed(config, NOT_ON_EITHER, NEW_STACK, NOT_ON_OLD_STACK)
        ignored.pop("_train_batch_size_per_learner", None)  # Most algorithms do read it.
    for name, other in ignored.items():
        if not config.in_evaluation and log_once(f"ignored_setting_{name}"):
            advice = f"Use {other} instead." if other else "You can leave it out."
            logger.warning(f"`{name.lstrip('_')}` has no effect on the {stack} API stack. {advice}")


def critic_of(q_model_config: dict[str, Any]) -> dict[str, Any]:
    """As the new API stack's model config. Tune passes the defaults too, which ask for nothing."""
    hiddens, activation = q_model_config["fcnet_hiddens"], q_model_config["fcnet_activation"]
    if (list(hiddens), activation) == ([256, 256], "relu"):
        return {}
    return {"critic_hiddens": list(hiddens), "critic_activation": activation}
