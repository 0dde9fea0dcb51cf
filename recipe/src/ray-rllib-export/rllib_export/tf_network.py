"""Traces a TensorFlow policy, from its input to its greedy action and next state."""

from __future__ import annotations

import logging
from collections.abc import Iterator
from typing import Any

import numpy as np
import tensorflow as tf
import tf2onnx
import tree
from ray.rllib.models.modelv2 import ModelV2
from ray.rllib.utils import tf_export, tf_state

from .errors import ExportError
from .graph import OPSET, Network, numbered


def require_every_variable(policy: Any, weights: list[Any]) -> None:
    """The replay cannot notice this: both sides would use the same random values."""
    saved = set(map(id, tf_state.variables_for(policy, weights)))
    if lost := [variable for variable in _variables(policy.model) if id(variable) not in saved]:
        raise ExportError(
            f"The checkpoint lacks {len(lost)} of the model's variables. Stock Ray leaves out "
            "those that share a name, and `register_variables` those that it is not given. Train "
            "again with these packages, and without that call."
        )


def of_policy(policy: Any, examples: list[dict[str, Any]]) -> Network:
    policy = tf_export.eager_copy(policy) if policy.framework == "tf" else policy
    takes = tree.map_structure(lambda *rows: np.concatenate(rows), *examples)

    def act(leaves: Any) -> Any:
        columns = tree.unflatten_as(takes, leaves)
        outputs, distribution = tf_export.forward(policy, columns["obs"], columns)
        states = [tensor for name, tensor in outputs.items() if name.startswith("state_out_")]
        return distribution.deterministic_sample(), states

    gives = tree.map_structure(np.asarray, act(list(map(tf.constant, tree.flatten(takes)))))
    signature = [
        tf.TensorSpec((None, *array.shape[1:]), array.dtype, name)
        for name, array in zip(numbered("input", takes), tree.flatten(takes), strict=True)
    ]

    def named(*leaves: Any) -> dict[str, Any]:
        return dict(zip(numbered("output", gives), tree.flatten(act(leaves)), strict=True))

    function = tf.function(named, input_signature=signature, autograph=False)
    logging.getLogger("tf2onnx").setLevel(logging.CRITICAL)  # It logs tracebacks, and goes on.
    model, _ = tf2onnx.convert.from_function(function, signature, opset=OPSET)
    return Network(model, takes, gives)


def _variables(model: Any) -> Iterator[Any]:
    for part in vars(model).values():
        if isinstance(part, tf.Module):
            yield from (variable for variable in part.variables if variable.trainable)
        elif isinstance(part, ModelV2):
            yield from _variables(part)
