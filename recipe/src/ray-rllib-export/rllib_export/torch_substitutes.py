"""Substitutes for operations that PyTorch's exporter lacks, or writes badly."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from typing import Any
from unittest import mock

import onnx
import torch


@contextlib.contextmanager
def while_tracing() -> Iterator[None]:
    with (
        mock.patch("torch.chunk", _chunk),
        mock.patch("torch.Tensor.chunk", _chunk),
        mock.patch("torch.broadcast_tensors", _broadcast),
        mock.patch("builtins.len", _len),
    ):
        yield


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
