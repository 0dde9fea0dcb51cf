"""Traces a PyTorch model, from its input to its greedy action and next state."""

from __future__ import annotations

import contextlib
import io
import warnings
from collections.abc import Callable
from typing import Any
from unittest import mock

import numpy as np
import onnx
import torch
import tree
from ray.rllib.connectors.module_to_env import GetActions
from ray.rllib.core.distribution.torch.torch_distribution import TorchDeterministic
from ray.rllib.policy import torch_policy, torch_policy_v2
from ray.rllib.policy.sample_batch import SampleBatch

from . import torch_substitutes
from .graph import OPSET, Network, numbered
from .torch_guard import RefuseUntraceable

Columns = dict[str, Any]


def of_module(modules: Any, policy_id: str, examples: list[Columns]) -> Network:
    """For the new API stack. `modules` is a MultiRLModule."""

    def act(batch: Columns) -> Any:
        outputs = modules.forward_inference({policy_id: batch})[policy_id]
        GetActions()._get_actions(outputs, modules[policy_id], explore=False)
        return outputs["actions"], outputs.get("state_out") or []

    # Its own way would fix the size of the batch.
    with mock.patch.object(TorchDeterministic, "sample", lambda self, **_: self.loc):
        return _trace(act, list(modules.values()), examples)


def of_policy(policy: Any, examples: list[Columns]) -> Network:
    """For the old API stack."""

    def act(batch: Columns) -> Any:
        states = [batch[name] for name in batch if name.startswith("state_in_")]
        first = tree.flatten(batch)[0]
        lengths = torch.ones(first.shape[0], dtype=torch.long) if states else None
        return policy._compute_action_helper(SampleBatch(batch), states, lengths, False, 0)[:2]

    with contextlib.ExitStack() as patches:
        for module in (torch_policy, torch_policy_v2):
            patches.enter_context(mock.patch.object(module, "convert_to_numpy", lambda x: x))
        return _trace(act, [policy.model], examples)


def _trace(act: Callable[[Columns], Any], models: list[Any], examples: list[Columns]) -> Network:
    takes = tree.map_structure(lambda *rows: np.concatenate(rows), *examples)
    tensors = tuple(map(torch.tensor, tree.flatten(takes)))

    class Whole(torch.nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.models = torch.nn.ModuleList(models)

        def forward(self, *leaves: Any) -> Any:
            with torch_substitutes.while_tracing():
                return tuple(tree.flatten(act(tree.unflatten_as(takes, leaves))))

    whole = Whole().eval().requires_grad_(False)
    with RefuseUntraceable(tensors):
        gives = act(tree.unflatten_as(takes, tensors))
    gives = tree.map_structure(lambda tensor: tensor.numpy(), gives)

    inputs, outputs, file = numbered("input", takes), numbered("output", gives), io.BytesIO()
    # The newer exporter would need onnxscript, and cannot trace an LSTM.
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.register_custom_op_symbolic("aten::nanmean", torch_substitutes.nanmean, OPSET)
        torch.onnx.export(
            whole,
            tensors,
            file,
            dynamo=False,
            opset_version=OPSET,
            input_names=inputs,
            output_names=outputs,
            dynamic_axes={name: {0: "batch"} for name in inputs + outputs},
        )
    return Network(onnx.load_from_string(file.getvalue()), takes, gives)
