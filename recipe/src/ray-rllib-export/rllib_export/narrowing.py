"""Takes out the types that runtimes for boards lack."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

# They only move numbers about, so they give the same ones in any type.
MOVING = {"Concat", "Flatten", "Gather", "Identity", "Reshape", "Slice", "Split", "Squeeze"}
MOVING |= {"Transpose", "Unsqueeze"}


def graphs(graph: onnx.GraphProto) -> Iterator[onnx.GraphProto]:
    """It, and the branches and loops within it."""
    yield graph
    for node in graph.node:
        for attribute in node.attribute:
            if attribute.HasField("g"):
                yield from graphs(attribute.g)


def to_float32(model: onnx.ModelProto) -> None:
    for graph in graphs(model.graph):
        attributes = [attribute for node in graph.node for attribute in node.attribute]
        for tensor in (*graph.initializer, *(a.t for a in attributes if a.HasField("t"))):
            if tensor.data_type == TensorProto.DOUBLE:
                with np.errstate(over="ignore"):
                    numbers = numpy_helper.to_array(tensor).astype(np.float32)
                tensor.CopyFrom(numpy_helper.from_array(numbers, tensor.name))
        for attribute in attributes:
            if attribute.name in ("to", "dtype") and attribute.i == TensorProto.DOUBLE:
                attribute.i = TensorProto.FLOAT
        for value in (*graph.input, *graph.output, *graph.value_info):
            if value.type.tensor_type.elem_type == TensorProto.DOUBLE:
                value.type.tensor_type.elem_type = TensorProto.FLOAT


def types_in(model: onnx.ModelProto) -> dict[str, Any]:
    graph = onnx.shape_inference.infer_shapes(model).graph
    values = (*graph.input, *graph.value_info, *graph.output)
    types = {value.name: value.type.tensor_type.elem_type for value in values}
    return types | {tensor.name: tensor.data_type for tensor in graph.initializer}


def remove_inner_bytes(model: onnx.ModelProto) -> None:
    """An image of bytes becomes float32 at the first node, unless the model computes in bytes."""
    graph, types = model.graph, types_in(model)
    inner = {name for name, kind in types.items() if kind == TensorProto.UINT8}
    inputs, outputs = ({value.name for value in values} for values in (graph.input, graph.output))
    inner -= outputs
    users = [node for node in graph.node if inner & {*node.input, *node.output}]
    if inner & {tensor.name for tensor in graph.initializer} or any(
        node.op_type != "Cast" and (node.op_type not in MOVING or outputs & {*node.output})
        for node in users
    ):
        return
    nodes = [
        helper.make_node("Cast", [name], [f"{name}/float"], to=TensorProto.FLOAT)
        for name in sorted(inner & inputs)
    ]
    for node in graph.node:
        given = node.input[0] if node.input else ""
        node.input[:] = [f"{name}/float" if name in inner & inputs else name for name in node.input]
        if node.op_type == "Cast" and node.output[0] in inner:
            whole = f"{node.output[0]}/float"
            nodes.append(helper.make_node("Cast", node.input, [whole], to=TensorProto.FLOAT))
            has_fraction = types.get(given) in (TensorProto.FLOAT, TensorProto.DOUBLE)
            node = helper.make_node("Floor" if has_fraction else "Identity", [whole], node.output)
        nodes.append(node)
    graph.CopyFrom(
        helper.make_graph(nodes, graph.name, graph.input, graph.output, graph.initializer)
    )
