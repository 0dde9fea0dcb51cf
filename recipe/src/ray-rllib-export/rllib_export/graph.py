"""Builds an ONNX graph whose every tensor has a leading batch dimension."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
import tree
from onnx import helper, numpy_helper

from .errors import ExportError

# Old enough for onnxruntime 1.13, whatever the onnx that writes the file.
OPSET, IR_VERSION = 17, 8
FLOAT = np.dtype(np.float32)


class Value:
    """A tensor of the graph. `shape` leaves out the batch."""

    def __init__(self, name: str, dtype: Any, shape: Sequence[int]) -> None:
        self.name, self.dtype, self.shape = name, np.dtype(dtype), tuple(map(int, shape))
        self.size = math.prod(self.shape)
        # Its numbers in order, in runs: the input that each run copies, if any, and its length.
        self.runs: list[tuple[str | None, int]] = [(None, self.size)]


@dataclass(frozen=True)
class Network:
    """A traced model, with nested arrays that show what it takes and gives."""

    model: onnx.ModelProto
    takes: Any
    gives: Any


def numbered(prefix: str, nested: Any) -> list[str]:
    """The names of a Network's inputs or outputs."""
    return [f"{prefix}_{i}" for i in range(len(tree.flatten(nested)))]


class Graph:
    def __init__(self, float32: bool = False, reward_divisor: float = 1.0) -> None:
        self.float32, self.reward_divisor, self._opset = float32, reward_divisor, OPSET
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[onnx.TensorProto] = []
        self._inputs: dict[str, Value] = {}
        self._outputs: dict[str, Value] = {}
        self._kept: dict[Value, Value | None] = {}
        # The mean and deviation that a filter has seen, by input.
        self.typical: dict[str, tuple[Any, Any]] = {}

    def input(self, name: str, dtype: Any, shape: Sequence[int]) -> Value:
        value = self._declare(self._inputs, Value(name, dtype, shape))
        value.runs = [(name, value.size)]
        return value

    def output(self, name: str, value: Value) -> None:
        self._nodes.append(helper.make_node("Identity", [value.name], [name]))
        self._declare(self._outputs, Value(name, value.dtype, value.shape))

    @staticmethod
    def _declare(among: dict[str, Value], value: Value) -> Value:
        if among.setdefault(value.name, value) is not value:
            raise ExportError(f"Two parts would both be named {value.name}. Rename a key of them.")
        return value

    def op(self, kind: str, first: Value, *others: Any, **attributes: Any) -> Value:
        """An operation whose result is like `first`. NumPy's operands become constants."""
        operands = [o.name if isinstance(o, Value) else self._constant(o) for o in others]
        name = f"{kind}_{len(self._nodes)}"
        self._nodes.append(helper.make_node(kind, [first.name, *operands], [name], **attributes))
        return Value(name, first.dtype, first.shape)

    def arithmetic(self, kind: str, value: Value, numbers: Any) -> Value:
        return self.op(kind, value, np.asarray(numbers, value.dtype))

    def _constant(self, array: Any) -> str:
        name = f"constant_{len(self._constants)}"
        self._constants.append(numpy_helper.from_array(np.asarray(array), name))
        return name

    def cast(self, value: Value, dtype: Any) -> Value:
        if value.dtype == dtype:
            return value
        result = self.op("Cast", value, to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))
        return _copy_of([value], Value(result.name, dtype, value.shape))

    def reshape(self, value: Value, shape: Sequence[int]) -> Value:
        if value.shape == tuple(shape):
            return value
        if value.size != math.prod(shape):
            raise ValueError(f"{value.size} numbers do not fill the shape {tuple(shape)}")
        result = self.op("Reshape", value, np.int64([-1, *shape]))
        return _copy_of([value], Value(result.name, value.dtype, shape))

    def concat(self, values: Sequence[Value]) -> Value:
        """Along the last axis."""
        shape = (*values[0].shape[:-1], sum(value.shape[-1] for value in values))
        result = Value(self.op("Concat", *values, axis=-1).name, values[0].dtype, shape)
        return _copy_of(values, result) if len(shape) == 1 else result

    def flat(self, values: Sequence[Value]) -> Value:
        """All their numbers in one float32 vector."""
        return self.concat([self.reshape(self.cast(v, FLOAT), [v.size]) for v in values])

    def columns(self, vector: Value, start: int, count: int) -> Value:
        limits = np.int64([start]), np.int64([start + count]), np.int64([1])
        return Value(self.op("Slice", vector, *limits).name, vector.dtype, [count])

    def recall(self, shape: Sequence[int]) -> Value:
        """A part of `state`: zeros at first, and later what `keep` was given a step before."""
        start = sum(part.size for part in self._kept)
        part = self.reshape(self.columns(Value("state", FLOAT, []), start, math.prod(shape)), shape)
        self._kept[part] = None
        return part

    def keep(self, recalled: Value, value: Value) -> None:
        self._kept[recalled] = value

    def embed(self, network: Network, feed: Any) -> Any:
        """Run `network` on `feed`, whose types and shapes become those of its examples."""
        prefix = "network/"
        inner = onnx.compose.add_prefix(network.model, prefix).graph
        self._opset = next(it.version for it in network.model.opset_import if not it.domain)
        fed = dict(tree.flatten_with_path(feed))
        takes = tree.flatten_with_path(network.takes)
        for name, (path, example) in zip(numbered("input", network.takes), takes, strict=True):
            value = self.reshape(self.cast(fed[path], example.dtype), example.shape[1:])
            self._nodes.append(helper.make_node("Identity", [value.name], [prefix + name]))
        for node in inner.node:
            # They may hold the paths of this machine.
            for field in {"doc_string", "metadata_props"} & set(node.DESCRIPTOR.fields_by_name):
                node.ClearField(field)
        self._nodes += inner.node
        self._constants += inner.initializer
        gives = zip(numbered("output", network.gives), tree.flatten(network.gives), strict=True)
        values = [Value(prefix + name, array.dtype, array.shape[1:]) for name, array in gives]
        return tree.unflatten_as(network.gives, values)

    def finish(self, metadata: dict[str, str]) -> onnx.ModelProto:
        if self._kept:
            kept = self.flat([value for value in self._kept.values() if value])
            self.input("state", FLOAT, kept.shape)
            self.output("next_state", kept)
        inputs, outputs = (
            list(map(_declaration, d.values())) for d in (self._inputs, self._outputs)
        )
        model = helper.make_model(
            helper.make_graph(self._nodes, "policy", inputs, outputs, self._constants),
            opset_imports=[helper.make_opsetid("", self._opset)],
            ir_version=IR_VERSION,
            producer_name="rllib-export",
        )
        helper.set_model_props(model, metadata)
        return model


def _copy_of(sources: Sequence[Value], value: Value) -> Value:
    value.runs = [run for source in sources for run in source.runs]
    return value


def _declaration(value: Value) -> onnx.ValueInfoProto:
    kind = helper.np_dtype_to_tensor_dtype(value.dtype)
    return helper.make_tensor_value_info(value.name, kind, ["batch", *value.shape])
