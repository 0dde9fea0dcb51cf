"""Writes a TensorFlow policy as a SavedModel that can act, and that loads without Ray."""

from __future__ import annotations

import logging
import os
from collections.abc import Callable
from typing import Any

import numpy as np
import tree
from gymnasium import spaces
from ray.rllib._distro.learning import flat_layout
from ray.rllib._distro.learning.scaling import policies as scaling
from ray.rllib.utils.framework import try_import_tf
from ray.rllib.utils.numpy import SMALL_NUMBER
from ray.rllib.utils.spaces.space_utils import get_base_struct_from_space, get_original_space

_, tf, _ = try_import_tf()
logger = logging.getLogger(__name__)

Tensors = dict[str, Any]


def save(policy: Any, folder: str | os.PathLike[str]) -> bool:
    """Returns False, and says why, if only RLlib's own export of the base network is left."""
    try:
        policy = eager_copy(policy) if policy.framework == "tf" else policy
        network = _traced(policy, _network(policy))
    except Exception as error:
        logger.warning(f"The exported model cannot act, as the policy cannot be traced: {error}")
        return False
    signatures = {"serving_default": network}
    try:
        signatures["act"] = _traced(policy, acting_function(policy))
    except NotImplementedError as error:
        logger.warning(f'The exported model has no "act" signature: {error}')

    if _is_base_model_alone(policy):
        policy.model.base_model.save(folder, save_format="tf", signatures=signatures)
    else:
        root = tf.Module()
        root.weights = policy.variables()
        tf.saved_model.save(root, os.fspath(folder), signatures)
    return True


def _traced(policy: Any, function: Any) -> Any:
    with scaling.as_constants(policy):
        return function.get_concrete_function()


def eager_copy(policy: Any) -> Any:
    """A tf2 policy with the weights and connectors of a graph-mode one."""
    from ray.rllib.algorithms.registry import get_policy_class
    from ray.rllib.utils.policy import create_policy_for_framework

    kind = type(policy)
    if hasattr(kind, "as_eager"):
        kind = kind.as_eager()
    elif not (kind := get_policy_class(kind.__name__.replace("TF1", "TF2"))):
        raise NotImplementedError("its class exists only in graph mode")
    config = {**policy.config, "framework": "tf2", "eager_tracing": False}
    copy = create_policy_for_framework(
        "export", kind, config, policy.observation_space, policy.action_space
    )
    copy.set_weights([*policy.get_session().run(policy.variables()), *scaling.entry(policy)])
    copy.agent_connectors = policy.agent_connectors
    copy.action_connectors = policy.action_connectors
    return copy


def acting_function(policy: Any) -> Any:
    """From an environment's observation to its action, without exploring, for a tf2 policy."""
    space = get_original_space(policy.observation_space)
    inputs = _specs("obs", space) + _memory_specs(policy)

    def act(given: Tensors) -> Tensors:
        observation = _filtered(policy, _preprocessed(policy, space, "obs", given))
        outputs, distribution = forward(policy, observation, given)
        del outputs["action_dist_inputs"]
        chosen = tree.flatten(distribution.deterministic_sample())
        parts = tree.flatten_with_path(get_base_struct_from_space(policy.action_space))
        for (path, part), action in zip(parts, chosen, strict=True):
            outputs[_name("action", *path)] = _for_environment(policy, part, action)
        return outputs

    return _function(act, inputs)


def _network(policy: Any) -> Any:
    """From a flattened, filtered observation to what an action is chosen from."""
    if _is_base_model_alone(policy):
        keras = policy.model.base_model
        inputs = [
            tf.TensorSpec(tensor.shape, tensor.dtype, name)
            for name, tensor in zip(keras.input_names, keras.inputs, strict=True)
        ]

        def call(given: Tensors) -> Tensors:
            outputs = tf.nest.flatten(keras(list(given.values())))
            return dict(zip(keras.output_names, outputs, strict=True))

        return _function(call, inputs)
    if policy.observation_space.shape is None:
        raise NotImplementedError("its observations are not flattened")
    flat = tf.TensorSpec((None, *policy.observation_space.shape), tf.float32, "observations")
    return _function(
        lambda given: forward(policy, given["observations"], given)[0],
        [flat, *_memory_specs(policy)],
    )


def _is_base_model_alone(policy: Any) -> bool:
    keras: Any = getattr(policy.model, "base_model", None)
    whole = isinstance(keras, tf.keras.Model) and len(keras.variables) == len(policy.variables())
    return (
        whole and bool(keras.inputs) and not (policy.get_initial_state() or scaling.entry(policy))
    )


def _function(body: Callable[[Tensors], Tensors], inputs: list[Any]) -> Any:
    names = [spec.name for spec in inputs]
    if len(set(names)) < len(names):
        raise NotImplementedError(f"two of its inputs would have the same name: {names}")
    return tf.function(
        lambda *tensors: body(dict(zip(names, tensors, strict=True))),
        input_signature=inputs,
        autograph=False,
    )


def _name(*path: Any) -> str:
    """A signature takes its inputs as keyword arguments."""
    return "".join(c if c.isascii() and c.isalnum() else "_" for c in "_".join(map(str, path)))


def _specs(name: str, space: Any) -> list[Any]:
    parts = tree.flatten_with_path(get_base_struct_from_space(space))
    if any(part.shape is None for _, part in parts):
        raise NotImplementedError(f"{space} has no fixed shape")
    return [tf.TensorSpec((None, *s.shape), s.dtype, _name(name, *path)) for path, s in parts]


def _memory_specs(policy: Any) -> list[Any]:
    """What a recurrent model needs from the step before."""
    if policy.config["model"]["use_attention"]:
        raise NotImplementedError("an attention network needs a window of earlier steps")
    specs = [
        tf.TensorSpec((None, *np.shape(state)), tf.float32, f"state_in_{i}")
        for i, state in enumerate(policy.get_initial_state())
    ]
    if "prev_actions" in policy.model.view_requirements:
        (action,) = _specs("prev_actions", policy.action_space)
        specs.append(action)
    if "prev_rewards" in policy.model.view_requirements:
        specs.append(tf.TensorSpec((None,), tf.float32, "prev_rewards"))
    return specs


def _preprocessed(policy: Any, space: Any, name: str, given: Tensors) -> Any:
    """What ray.rllib.models.preprocessors does, as TensorFlow operations."""
    from ray.rllib.models import preprocessors

    if isinstance(space, spaces.Dict | spaces.Tuple):
        keys = sorted(space.spaces) if isinstance(space, spaces.Dict) else range(len(space))
        parts = [_preprocessed(policy, space[key], _name(name, key), given) for key in keys]
        return tf.concat([tf.reshape(p, [-1, int(np.prod(p.shape[1:]))]) for p in parts], 1)
    value = given[name]
    if isinstance(space, spaces.Discrete):
        return tf.one_hot(value - space.start, int(space.n))
    if isinstance(space, spaces.MultiDiscrete):
        columns = tf.unstack(tf.reshape(value - space.start, [-1, space.nvec.size]), axis=1)
        sizes = space.nvec.ravel().tolist()
        return tf.concat([tf.one_hot(*pair) for pair in zip(columns, sizes, strict=True)], 1)
    value = tf.cast(value, tf.float32)
    if space.shape == preprocessors.ATARI_OBS_SHAPE:
        raise NotImplementedError("RLlib resizes Atari's frames outside TensorFlow")
    return (value - 128) / 128 if flat_layout.is_atari_memory(space) else value


def _filtered(policy: Any, observation: Any) -> Any:
    for connector in policy.agent_connectors.connectors if policy.agent_connectors else []:
        if found := getattr(connector, "filter", None):
            space = get_original_space(policy.observation_space)
            whole = isinstance(space, spaces.Box | spaces.MultiBinary) and space.dtype.kind != "f"
            if whole and flat_layout.is_stock(space):
                raise NotImplementedError("it was trained on rounded output of the filter")
            statistics = found.running_stats
            if found.demean:
                observation -= np.float32(statistics.mean)
            if found.destd:
                observation /= np.float32(statistics.std + SMALL_NUMBER)
            if found.clip:
                observation = tf.clip_by_value(observation, -found.clip, found.clip)
    return observation


def forward(policy: Any, observation: Any, given: Tensors) -> tuple[Tensors, Any]:
    """A tf2 policy's outputs and action distribution. `given` holds the model's other columns."""
    from ray.rllib.algorithms.dqn.distributional_q_tf_model import DistributionalQTFModel
    from ray.rllib.algorithms.dqn.dqn_tf_policy import compute_q_values
    from ray.rllib.models.tf.recurrent_net import LSTMWrapper
    from ray.rllib.policy.sample_batch import SampleBatch

    model = policy.model
    others = (name for name in given if name in model.view_requirements and "state_in_" not in name)
    columns = {name: given[name] for name in others}
    batch = SampleBatch({**columns, "obs": observation}, _is_training=False)
    state = [tensor for name, tensor in given.items() if name.startswith("state_in_")]
    lengths = tf.ones(tf.shape(observation)[:1], tf.int32) if state else None
    if isinstance(model, DistributionalQTFModel):
        scores = compute_q_values(policy, model, batch, explore=False)[0]
    elif isinstance(model, LSTMWrapper):
        model.forward_rnn = _one_lstm_step(model._rnn_model)
        try:
            scores, state = model(batch, state, lengths)
        finally:
            del model.forward_rnn
    else:
        scores, state = model(batch, state, lengths)
        if hasattr(model, "get_action_model_outputs"):
            scores, _ = model.get_action_model_outputs(scores)
    outputs = {f"state_out_{i}": tensor for i, tensor in enumerate(state)}
    return {"action_dist_inputs": scores, **outputs}, policy.dist_class(scores, model)


def _one_lstm_step(keras: Any) -> Callable[..., Any]:
    """Keras loops over time, and TensorFlow Lite cannot convert that loop."""
    cell, head = keras.get_layer("lstm").cell, keras.get_layer("logits")

    def step(inputs: Any, state: list[Any], _: Any) -> Any:
        output, state = cell(tf.reshape(inputs, [-1, cell.kernel.shape[0]]), state)
        return head(output), list(state)

    return step


def _for_environment(policy: Any, space: Any, action: Any) -> Any:
    """What RLlib's action connectors do, as TensorFlow operations."""
    config = policy.config
    action = tf.reshape(action, [-1, *space.shape])
    action = tf.cast(action, space.dtype)
    if space.dtype.kind != "f":
        if isinstance(space, spaces.Box):
            return action + space.low if config["normalize_actions"] else action
        starts = policy.action_connectors and policy.action_connectors["StartChoices"]
        return action + space.start if config["normalize_actions"] or starts else action
    if not isinstance(space, spaces.Box):
        return action
    if config["normalize_actions"] and space.is_bounded():
        action = space.low + (action + 1) * (space.high - space.low) / 2
    if config["clip_actions"] or config["normalize_actions"]:
        action = tf.clip_by_value(action, space.low, space.high)
    return action
