"""What a Learner adapts in training beside its modules and optimizers, for checkpoints.

These values belong to a run's count of steps. So they wait in the learner until the algorithm
gets that count back. After a partial restore or a warm start it never does, as in stock Ray.
"""

from __future__ import annotations

import contextlib
from typing import Any

from ray.rllib._distro.checkpoints import numpy_pickles
from ray.rllib.utils.metrics import ENV_RUNNER_RESULTS, NUM_ENV_STEPS_SAMPLED_LIFETIME

KEY = "adapted_values"

# Each maps a module's ID to its value, which starts from the setting beside it, if any.
_ATTRIBUTES = {
    "ray.rllib.algorithms.ppo.ppo_learner.PPOLearner.curr_kl_coeffs_per_module": "kl_coeff",
    "ray.rllib.algorithms.appo.appo_learner.APPOLearner.curr_kl_coeffs_per_module": "kl_coeff",
    "ray.rllib.algorithms.appo.appo_learner.APPOLearner._last_update_ts_by_mid": None,
    "ray.rllib.algorithms.dqn.dqn_learner.DQNLearner.last_update_ts_by_mid": None,
    "ray.rllib.algorithms.sac.sac_learner.SACLearner.curr_log_alpha": "initial_alpha",
    "ray.rllib.algorithms.marwil.marwil_learner.MARWILLearner"
    ".moving_avg_sqd_adv_norms_per_module": "moving_average_sqd_adv_norm_start",
}
_SETTING_OF = {path.rpartition(".")[2]: setting for path, setting in _ATTRIBUTES.items()}
_SCHEDULES = (
    "ray.rllib.algorithms.ppo.ppo_learner.PPOLearner.entropy_coeff_schedulers_per_module",
    "ray.rllib.algorithms.impala.impala_learner.IMPALALearner.entropy_coeff_schedulers_per_module",
)
_SETTINGS, _TRAINED = "settings", "policies_to_train"


def get_state(learner: Any) -> dict[str, dict[str, Any]]:
    """Plain numbers, which every checkpoint format can hold."""
    state = {_SETTINGS: _settings(learner.config, learner), _TRAINED: _listed(learner)}
    for name in _SETTING_OF:
        values = getattr(learner, name, None)
        if isinstance(values, dict):
            state[name] = {
                module_id: value.tolist() if hasattr(value, "tolist") else value
                for module_id, value in list(values.items())
            }
    return state


def _listed(learner: Any) -> dict[str, Any]:
    """As it was configured. RLlib itself stores what training has made of it."""
    given = learner._first_policies_to_train
    return {} if callable(given) else {"configured": given and sorted(given)}


def _settings(config: Any, learner: Any) -> dict[str, Any]:
    names = [name for name in _SETTING_OF.values() if name and hasattr(config, name)]
    return {
        module_id: {name: getattr(config.get_config_for_module(module_id), name) for name in names}
        for module_id in learner.module.keys()  # noqa: SIM118
    }


def set_state(learner: Any, state: dict[str, dict[str, Any]]) -> None:
    """Leaves out what this Learner lacks or was set otherwise: the config may have changed."""
    now = _settings(learner.config, learner)
    for name, setting in _SETTING_OF.items():
        values = getattr(learner, name, None)
        for module_id, value in state.get(name, {}).items():
            if values is None or module_id not in now:
                continue
            then = state.get(_SETTINGS, now).get(module_id, {})
            if then.get(setting) != now[module_id].get(setting):
                continue
            if setting and hasattr(values[module_id], "new_tensor"):
                # In place, because an optimizer may hold this tensor.
                values[module_id].data.copy_(values[module_id].new_tensor(value))
            else:
                values[module_id] = value


def hold(learner: Any, state: dict[str, Any]) -> None:
    """Call it once the optimizers are loaded, which brings back their stored learning rates."""
    learner._waiting_values = dict(state.get(KEY, {}))
    _set_rates(learner, steps=None)


def _set_rates(learner: Any, steps: int | None) -> None:
    if getattr(learner, "_lr_scheduler_classes", None):  # Those go on from the stored rate.
        return
    for optimizer, rate in learner._optimizer_lr_schedules.items():
        if steps is not None or not rate.use_schedule:
            learner._set_optimizer_lr(optimizer, rate.update(timestep=steps))


def note_stored_settings(learner: Any, path: Any, filesystem: Any) -> None:
    """2.61.0 build 14 stored the values alone. Its config lies beside them."""
    waiting = learner._waiting_values
    if waiting and _SETTINGS not in waiting:
        from pyarrow import fs

        name = f"{path}/{learner.CLASS_AND_CTOR_ARGS_FILE_NAME}"
        files, name = (filesystem, name) if filesystem else fs.FileSystem.from_uri(name)
        # It may name a class that is gone. Then the settings count as unchanged.
        with contextlib.suppress(Exception), files.open_input_stream(name) as file:
            config = numpy_pickles.load(file)["ctor_args_and_kwargs"][1]["config"]
            waiting[_SETTINGS] = _settings(config, learner)


def resume(algorithm: Any) -> None:
    """Call it once the algorithm has its count of steps back."""
    steps = algorithm.metrics.peek((ENV_RUNNER_RESULTS, NUM_ENV_STEPS_SAMPLED_LIFETIME), default=0)

    def apply(learner: Any) -> None:
        if learner._waiting_values is None:
            return
        stored, learner._waiting_values = learner._waiting_values, None
        set_state(learner, stored)
        _set_rates(learner, steps)
        if stored.get(_TRAINED, _listed(learner)) != _listed(learner):
            learner.config.multi_agent(policies_to_train=learner._first_policies_to_train)
        for name in {path.rpartition(".")[2] for path in _SCHEDULES}:
            # By module, because a schedule is made only when it is first looked up.
            for module_id in learner.module.keys() if hasattr(learner, name) else ():
                getattr(learner, name)[module_id].update(timestep=steps)

    for result in algorithm.learner_group.foreach_learner(apply):
        if not result.ok:
            raise result.get()
