"""Traces a TensorFlow policy, from its input to its greedy action and next state."""

from __future__ import annotations

import logging
from typing import Any

import numpy as np
import tensorflow as tf
import tf2onnx
import tree
from ray.rllib._distro.tf import saved_model

from .graph import OPSET, Network, numbered


def of_policy(policy: Any, examples: list[dict[str, Any]]) -> Network:
    policy = saved_model.eager_copy(policy) if policy.framework == "tf" else policy
    takes = tree.map_structure(lambda *rows: np.concatenate(rows), *examples)

    def act(leaves: Any) -> Any:
        columns = tree.unflatten_as(takes, leaves)
        outputs, distribution = saved_model.forward(policy, columns["obs"], columns)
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
