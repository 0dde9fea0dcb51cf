"""The part of a TensorFlow policy's training state that RLlib leaves out of a checkpoint."""

from __future__ import annotations

import logging
from typing import Any

import numpy as np
from ray.rllib.policy.sample_batch import DEFAULT_POLICY_ID
from ray.rllib.utils import force_list
from ray.rllib.utils.framework import try_import_tf

tf1, tf, _ = try_import_tf()
logger = logging.getLogger(__name__)

_KEY = "_training_variables"
# Where RLlib's policies keep optimizers. SAC and CQL have the last three.
_OPTIMIZERS = ("_optimizers", "_actor_optimizer", "_critic_optimizer", "_alpha_optimizer")
# RLlib saves this one itself, as "_optimizer_variables".
_FIRST_OPTIMIZER = "_optimizers/0"


def save(policy: Any, state: dict[str, Any]) -> None:
    if not hasattr(policy, "_optimizers"):
        return  # A policy without a network, such as a fixed opponent.
    groups = {**_optimizer_variables(policy), **_other_variables(policy)}
    groups.pop(_FIRST_OPTIMIZER, None)
    state[_KEY] = {name: _read(policy, variables) for name, variables in groups.items()}


def restore(policy: Any, state: dict[str, Any]) -> None:
    """Call it once the policy has the weights of `state`."""
    if not hasattr(policy, "_optimizers"):
        return
    saved = dict(state.get(_KEY, {}))
    if policy.framework == "tf2":
        saved[_FIRST_OPTIMIZER] = state.get("_optimizer_variables") or []
        if (lacking := len(policy.variables()) - len(state["weights"])) > 0:
            logger.warning(
                f"This checkpoint lacks {lacking} variables that share a name with another, and "
                "that were never trained. They keep their values, and the optimizer starts afresh."
            )
            saved[_FIRST_OPTIMIZER] = []
        _create_moments(policy, saved)

    for name, variables in _optimizer_variables(policy).items():
        if name in saved:
            if not _fits(variables, saved[name]):
                logger.warning("The optimizer starts afresh: the stored one had other variables.")
                saved[name] = []
            # An optimizer that had made no step saved no moments. They start at zero.
            zeros = [np.zeros(v.shape, v.dtype.as_numpy_dtype) for v in variables]
            write(policy, variables, [*saved[name], *zeros[len(saved[name]) :]])
    for name, variables in _other_variables(policy).items():
        if name in saved:
            write(policy, variables, saved[name])
        elif name == "target_model" and hasattr(policy, "update_target"):
            policy.update_target(tau=1.0)  # The nearest that an older checkpoint has.

    # This also moves the schedules of the learning rate and entropy to where they were.
    policy.on_global_var_update(
        {"timestep": state["global_timestep"], "num_grad_updates": state.get("num_grad_updates")}
    )


def _fits(variables: list[Any], values: list[Any]) -> bool:
    """Not after a change of the optimizer, or of the layers that are frozen."""
    pairs = zip(variables, values, strict=False)
    return all(tuple(variable.shape) == np.shape(value) for variable, value in pairs)


def variables_for(policy: Any, weights: list[Any]) -> list[Any]:
    """Of variables that share a name, stock Ray's weights hold only the last one."""
    variables = list(policy.variables())
    if len(weights) >= len(variables) or isinstance(policy.model, tf.keras.Model):
        return variables
    named = policy.model.variables(as_dict=True)
    return list({name.rstrip("'"): variable for name, variable in named.items()}.values())


def rebuild(policy_class: Any, spec: Any, state: dict[str, Any]) -> Any:
    """A policy from its state, built as an env runner would: in graph mode, in its own graph."""
    from ray.rllib.utils.policy import create_policy_for_framework

    policy = create_policy_for_framework(
        spec.config.get("__policy_id") or DEFAULT_POLICY_ID,
        policy_class,
        spec.config,
        spec.observation_space,
        spec.action_space,
        worker_index=spec.config.get("worker_index") or 0,
        seed=spec.config.get("seed"),
    )
    policy.set_state(state)
    return policy


def _create_moments(policy: Any, saved: dict[str, list[Any]]) -> None:
    """Keras creates them in the first update, for just the variables that get a gradient."""
    groups = _optimizer_variables(policy)
    if all(len(saved.get(name, [])) <= len(variables) for name, variables in groups.items()):
        return
    if not hasattr(policy, "_loss_batch"):
        logger.warning(
            "The optimizer starts afresh: its state cannot be restored with "
            "`_disable_initialize_loss_from_dummy_batch`."
        )
    elif policy._loss_batch is not None:
        others = [v for variables in _other_variables(policy).values() for v in variables]
        weights, values, traces = (
            policy.get_weights(),
            _read(policy, others),
            policy._re_trace_counter,
        )
        type(policy)._learn_on_batch_helper(policy, policy._loss_batch)
        policy.set_weights(weights)
        write(policy, others, values)
        policy._re_trace_counter = traces


def _optimizer_variables(policy: Any) -> dict[str, list[Any]]:
    optimizers = {
        f"{name}/{index}": optimizer
        for name in _OPTIMIZERS
        for index, optimizer in enumerate(force_list(getattr(policy, name, None)))
    }
    if policy.framework == "tf2":
        return {name: list(optimizer.variables()) for name, optimizer in optimizers.items()}
    with policy.get_session().graph.as_default():
        # They come sorted by name, and a name starts with the policy's id.
        created = {variable.name: i for i, variable in enumerate(tf1.global_variables())}
        return {
            name: sorted(optimizer.variables(), key=lambda variable: created[variable.name])
            for name, optimizer in optimizers.items()
        }


def _other_variables(policy: Any) -> dict[str, list[Any]]:
    counters = {
        "advantage_norm": getattr(policy, "_moving_average_sqd_adv_norm", None),
        "global_step": getattr(policy, "global_step", None),
        "exploration_step": getattr(policy.exploration, "last_timestep", None),
    }
    if policy.framework == "tf":
        counters["global_step"] = tf1.train.get_global_step(policy.get_session().graph)
    groups = {name: [value] for name, value in counters.items() if isinstance(value, tf.Variable)}
    if getattr(policy, "target_model", None) is not None:
        groups["target_model"] = policy.target_model.variables()
    return groups


def _read(policy: Any, variables: list[Any]) -> list[Any]:
    if policy.framework == "tf2":
        return [variable.numpy() for variable in variables]
    return list(policy.get_session().run(variables))


def write(policy: Any, variables: list[Any], values: list[Any]) -> None:
    # A policy that only samples has no moments, and so fewer variables than values.
    pairs = list(zip(variables, values, strict=False))
    if policy.framework == "tf2":
        for variable, value in pairs:
            variable.assign(value)
    else:
        # Feeding the initializers adds nothing to the graph.
        feed = {variable.initializer.inputs[1]: value for variable, value in pairs}
        policy.get_session().run([variable.initializer for variable, _ in pairs], feed)
