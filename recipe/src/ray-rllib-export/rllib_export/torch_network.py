"""Traces a PyTorch model, from its input to its greedy action and next state."""

from __future__ import annotations

import io
import warnings
from collections.abc import Callable
from importlib.util import find_spec
from typing import Any

import numpy as np
import onnx
import torch
import tree
from ray.rllib._distro import own_code
from ray.rllib.connectors.module_to_env import GetActions
from ray.rllib.core.distribution.torch.torch_distribution import TorchDeterministic
from ray.rllib.policy import torch_policy, torch_policy_v2
from ray.rllib.policy.sample_batch import SampleBatch

from . import torch_substitutes
from .errors import ExportError
from .graph import OPSET, Network, numbered
from .torch_guard import RefuseUntraceable
from .torch_substitutes import replaced

Columns = dict[str, Any]


def of_module(modules: Any, policy_id: str, examples: list[Columns]) -> Network:
    """For the new API stack. `modules` is a MultiRLModule."""

    def act(batch: Columns) -> Any:
        outputs = modules.forward_inference({policy_id: batch})[policy_id]
        GetActions()._get_actions(outputs, modules[policy_id], explore=False)
        return outputs["actions"], outputs.get("state_out") or []

    # Its own way would fix the size of the batch.
    with replaced((TorchDeterministic, "sample", lambda self, **_: self.loc)):
        return _trace(act, list(modules.values()), examples)


def of_policy(policy: Any, examples: list[Columns]) -> Network:
    """For the old API stack."""

    def act(batch: Columns) -> Any:
        states = [batch[name] for name in batch if name.startswith("state_in_")]
        first = tree.flatten(batch)[0]
        lengths = torch.ones(first.shape[0], dtype=torch.long) if states else None
        return policy._compute_action_helper(SampleBatch(batch), states, lengths, False, 0)[:2]

    with replaced(
        *((it, "convert_to_numpy", lambda x: x) for it in (torch_policy, torch_policy_v2))
    ):
        return _trace(act, [policy.model], examples)


def _trace(act: Callable[[Columns], Any], models: list[Any], examples: list[Columns]) -> Network:
    takes = tree.map_structure(lambda *rows: np.concatenate(rows), *examples)
    tensors = tuple(map(torch.tensor, tree.flatten(takes)))
    kinds = {type(layer) for model in models for layer in model.modules()}
    may_mask = not all(own_code.is_rllibs(k) or k.__module__.startswith("torch.") for k in kinds)

    class Whole(torch.nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.models = torch.nn.ModuleList(models)

        def forward(self, *leaves: Any) -> Any:
            with torch_substitutes.while_tracing(may_mask):
                return tuple(tree.flatten(act(tree.unflatten_as(takes, leaves))))

    whole = Whole().eval().requires_grad_(False)
    with RefuseUntraceable(tensors):
        gives = act(tree.unflatten_as(takes, tensors))
    gives = tree.map_structure(lambda tensor: tensor.numpy(), gives)

    names = {"input_names": numbered("input", takes), "output_names": numbered("output", gives)}
    with warnings.catch_warnings(action="ignore"):
        convert = _with_torchscript if _has_torchscript() else _with_torch_export
        return Network(convert(whole, tensors, names), takes, gives)


def _has_torchscript() -> bool:
    """PyTorch is removing it. Where it works, it needs no further package."""
    try:
        _with_torchscript(torch.nn.ReLU(), (torch.zeros(1),), {})
    except Exception:
        return False
    return True


def _with_torchscript(whole: Any, tensors: Any, names: dict[str, list[str]]) -> onnx.ModelProto:
    file, axes = io.BytesIO(), {name: {0: "batch"} for some in names.values() for name in some}
    torch.onnx.register_custom_op_symbolic("aten::nanmean", torch_substitutes.nanmean, OPSET)
    options = {"dynamo": False, "opset_version": OPSET, "dynamic_axes": axes}
    torch.onnx.export(whole, tensors, file, **options, **names)
    return onnx.load_from_string(file.getvalue())


def _with_torch_export(whole: Any, tensors: Any, names: dict[str, list[str]]) -> onnx.ModelProto:
    if not find_spec("onnxscript"):
        raise ExportError(
            "This PyTorch exports only with onnxscript. Run `conda install onnxscript`, or use pip."
        )
    batch = {0: torch.export.Dim.DYNAMIC}
    with replaced((torch.nn.LSTM, "forward", torch_substitutes.lstm)):
        program = torch.export.export(
            whole, tensors, dynamic_shapes=((batch,) * len(tensors),), strict=False
        )
    # It writes no older opset.
    return torch.onnx.export(program, opset_version=18, verbose=False, **names).model_proto
