"""Substitutes for operations that PyTorch's exporter lacks, or writes badly."""

from __future__ import annotations

import builtins
import contextlib
from collections.abc import Callable, Iterator
from typing import Any

import onnx
import torch


@contextlib.contextmanager
def replaced(*replacements: tuple[Any, str, Any]) -> Iterator[None]:
    """Each is a module or a class, the name of an attribute, and its value for the while."""
    with contextlib.ExitStack() as undoing:
        for owner, name, value in replacements:
            if name in vars(owner):
                undoing.callback(setattr, owner, name, vars(owner)[name])
            else:
                undoing.callback(delattr, owner, name)
            setattr(owner, name, value)
        yield


def while_tracing(may_mask: bool = True) -> contextlib.AbstractContextManager[None]:
    """DQN's dueling head guards against -inf, which only a user's own layers would give it."""
    unguarded = [(torch, "nan_to_num", lambda tensor, **_: tensor), (torch, "nanmean", torch.mean)]
    return replaced(
        (torch, "chunk", _chunk),
        (torch.Tensor, "chunk", _chunk),
        (torch, "broadcast_tensors", _broadcast),
        (builtins, "len", _len),
        (torch.distributions.Distribution, "_validate_args", False),
        *([] if may_mask else [*unguarded, (torch.Tensor, "nanmean", torch.Tensor.mean)]),
    )


def lstm(layer: Any, inputs: Any, state: tuple[Any, Any]) -> Any:
    """One step of torch.nn.LSTM, whose own operation the newer exporter ties to one batch size."""
    time, outputs, cells = int(layer.batch_first), [], []
    value = inputs.squeeze(time)
    for depth, (weights, recurrent, *biases) in enumerate(layer.all_weights):
        gates = value @ weights.T + state[0][depth] @ recurrent.T + sum(biases)
        enter, stay, new, leave = gates.split(layer.hidden_size, -1)
        cells.append(stay.sigmoid() * state[1][depth] + enter.sigmoid() * new.tanh())
        outputs.append(value := leave.sigmoid() * cells[-1].tanh())
    return value.unsqueeze(time), (torch.stack(outputs), torch.stack(cells))


def _len(sized: Any, plain: Callable[[Any], int] = len) -> Any:
    """`len` of a tensor would fix the size of the batch, as RLlib's free_log_std shows."""
    return sized.shape[0] if isinstance(sized, torch.Tensor) else plain(sized)


def _chunk(input: Any, chunks: int, dim: int = 0, plain: Any = torch.chunk) -> Any:
    """The file would work out the sizes anew for every action."""
    parts = plain(input, chunks, dim)
    if dim % input.ndim == 0:
        return parts
    return input.split([int(part.shape[dim]) for part in parts], dim)


def _broadcast(*tensors: Any, plain: Any = torch.broadcast_tensors) -> Any:
    """The file would compute a distribution's deviation only for its shape."""
    return tensors if all(t.shape == tensors[0].shape for t in tensors) else plain(*tensors)


def nanmean(graph: Any, tensor: Any, axes: Any, keep_axes: Any, _dtype: Any) -> Any:
    """DQN's dueling head calls it."""
    keep = int(keep_axes.node().t("value"))
    missing = graph.op("IsNaN", tensor)
    zero = graph.op("Constant", value_t=torch.tensor(0.0))
    total = graph.op("ReduceSum", graph.op("Where", missing, zero, tensor), axes, keepdims_i=keep)
    present = graph.op("Cast", graph.op("Not", missing), to_i=onnx.TensorProto.FLOAT)
    return graph.op("Div", total, graph.op("ReduceSum", present, axes, keepdims_i=keep))
