"""What a Learner adapts in training beside its modules and optimizers, for checkpoints."""

from __future__ import annotations

from typing import Any

KEY = "adapted_values"

# Each is an attribute of some Learner, and maps a module's ID to its value.
_VARIABLES = (
    "curr_kl_coeffs_per_module",  # PPO, APPO
    "curr_log_alpha",  # SAC, TQC, CQL
    "moving_avg_sqd_adv_norms_per_module",  # MARWIL
)
_SCHEDULES = ("entropy_coeff_schedulers_per_module",)
_TARGET_UPDATE_TIMES = ("last_update_ts_by_mid", "_last_update_ts_by_mid")


def get_state(learner: Any) -> dict[str, dict[str, Any]]:
    """Plain numbers, which every checkpoint format can hold."""
    state: dict[str, dict[str, Any]] = {}
    for name in (*_VARIABLES, *_SCHEDULES, *_TARGET_UPDATE_TIMES):
        for module_id, value in list(getattr(learner, name, {}).items()):
            if name in _SCHEDULES:
                if not value.use_schedule:
                    continue
                value = value.get_current_value()
            plain = value.tolist() if hasattr(value, "tolist") else value
            state.setdefault(name, {})[module_id] = plain
    return state


def set_state(learner: Any, state: dict[str, dict[str, Any]]) -> None:
    """Leaves out what this Learner lacks: a checkpoint may come from another config."""
    for name, saved in state.items():
        values = getattr(learner, name, None)
        for module_id, value in saved.items():
            if values is None or module_id not in learner.module:
                continue
            if name in _TARGET_UPDATE_TIMES:
                values[module_id] = value
            elif name in _VARIABLES:
                _assign(values[module_id], value)
            elif values[module_id].use_schedule:
                _assign(values[module_id].get_current_value(), value)


def _assign(tensor: Any, value: Any) -> None:
    # In place, because an optimizer may hold this tensor.
    tensor.data.copy_(tensor.new_tensor(value))
