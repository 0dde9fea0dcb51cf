"""Removes what a trace leaves behind, and many runtimes lack.

Only the batch varies between runs, so two runs with batches of different sizes show which shapes,
and which numbers computed from shapes, are constant. The export is compared with RLlib afterwards.
"""

from __future__ import annotations

from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper
from rllib_evaluate.exported import input_types, session_for

from .narrowing import graphs

BATCHES = (1, 3)
# After one of these, a shape may depend on the observation.
ANY_SHAPE = {"Compress", "Loop", "NonMaxSuppression", "NonZero", "Unique"}
RANDOM = ("Random", "Multinomial", "Bernoulli", "Dropout")
MAY_DO_NOTHING = {"Cast", "Expand", "Flatten", "Identity", "Reshape", "Tile", "Concat"}
BROADCASTING = {"Add", "Div", "Equal", "Greater", "Less", "Max", "Min", "Mul", "Sub", "Where"}


def simplify(model: onnx.ModelProto) -> None:
    while _Round(model).run():
        pass
    model.graph.ClearField("value_info")


def _reads(node: onnx.NodeProto) -> set[str]:
    inner = (g for a in node.attribute if a.HasField("g") for g in graphs(a.g))
    return {*node.input, *(name for g in inner for part in g.node for name in part.input)}


def _attribute(node: onnx.NodeProto, name: str, default: Any = None) -> Any:
    return next((helper.get_attribute_value(a) for a in node.attribute if a.name == name), default)


def _samples(model: onnx.ModelProto) -> dict[str, list[Any]]:
    """Every tensor's value, for each size of batch."""
    probe = onnx.ModelProto()
    probe.CopyFrom(model)
    names = [name for node in model.graph.node for name in node.output if name]
    probe.graph.ClearField("output")
    probe.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
    session = session_for(probe.SerializeToString())
    types, runs = input_types(session), []
    for batch in BATCHES:
        feed = {
            it.name: np.zeros((batch, *it.shape[1:]), types[it.name]) for it in session.get_inputs()
        }
        runs.append(feed | dict(zip(names, session.run(names, feed), strict=True)))
    fixed = {it.name: [numpy_helper.to_array(it)] * 2 for it in model.graph.initializer}
    return fixed | {name: [run[name] for run in runs] for name in runs[0]}


class _Round:
    def __init__(self, model: onnx.ModelProto) -> None:
        self._graph, self._values = model.graph, _samples(model)
        self._constants = {tensor.name: tensor for tensor in self._graph.initializer}
        # What depends on nothing but constants and shapes.
        self._structural = {"", *self._constants}
        self._shapes_are_known = not ANY_SHAPE & {node.op_type for node in self._graph.node}
        self._makers = {name: node for node in self._graph.node for name in node.output}

    def run(self) -> bool:
        """Whether anything changed."""
        graph, before = self._graph, [node.SerializeToString() for node in self._graph.node]
        nodes = [new for node in graph.node for new in self._rewritten(node)]
        nodes = self._without_identities(self._needed(nodes))
        read = {name for node in nodes for name in _reads(node)}
        constants = [tensor for name, tensor in self._constants.items() if name in read]
        graph.CopyFrom(helper.make_graph(nodes, graph.name, graph.input, graph.output, constants))
        return before != [node.SerializeToString() for node in graph.node]

    def _is_constant(self, name: str) -> bool:
        first, second = self._values.get(name, (None, None))
        if name not in self._structural or first is None or not isinstance(first, np.ndarray):
            return False
        return bool(np.array_equal(first, second, equal_nan=first.dtype.kind == "f"))

    def _constant(self, name: str, value: Any) -> str:
        self._constants[name] = numpy_helper.from_array(np.asarray(value), name)
        return name

    def _rewritten(self, node: onnx.NodeProto) -> list[onnx.NodeProto]:
        kind, outputs = node.op_type, [name for name in node.output if name]
        is_shape = kind in ("Shape", "Size") and self._shapes_are_known
        if is_shape or (_reads(node) <= self._structural and not kind.startswith(RANDOM)):
            self._structural.update(outputs)
        if all(map(self._is_constant, outputs)):
            for name in outputs:
                self._constant(name, self._values[name][0])
            return []
        if kind == "If" and self._is_constant(node.input[0]):
            branch = _attribute(
                node, "then_branch" if self._values[node.input[0]][0] else "else_branch"
            )
            self._constants |= {tensor.name: tensor for tensor in branch.initializer}
            results = zip(branch.output, outputs, strict=True)
            return [*branch.node, *(_copy(value.name, name) for value, name in results)]
        if kind == "IsInf":
            return self._compared_with_the_largest(node)
        if not self._shapes_are_known:
            return [node]
        if kind in MAY_DO_NOTHING and self._changes_nothing(node):
            return [_copy(node.input[0], outputs[0])]
        if kind in ("Split", "Slice") and (parts := self._parts_of_a_concat(node)):
            return [_copy(*pair) for pair in zip(parts, outputs, strict=True)]
        if kind == "Reshape" and node.input[1] in self._structural:
            return [self._with_a_constant_shape(node)]
        if kind in BROADCASTING:
            self._shrink_filled_inputs(node)
        return [node]

    def _changes_nothing(self, node: onnx.NodeProto) -> bool:
        pairs = zip(self._values[node.input[0]], self._values[node.output[0]], strict=True)
        return all(
            isinstance(a, np.ndarray) and (a.shape, a.dtype) == (b.shape, b.dtype) for a, b in pairs
        )

    def _shrink_filled_inputs(self, node: onnx.NodeProto) -> None:
        """One number does for `zeros_like`, where another input gives the result its shape."""
        shapes = {
            n: [v.shape for v in self._values.get(n, ())] for n in (*node.input, *node.output)
        }
        if all(shapes[n] != shapes[node.output[0]] for n in {*node.input} - self._structural):
            return
        for place, name in enumerate(node.input):
            if name in self._structural and name in self._values and not self._is_constant(name):
                numbers = np.unique(np.concatenate(self._values[name], axis=None))
                if numbers.size == 1:
                    node.input[place] = self._constant(f"{name}/filling", numbers[0])

    def _with_a_constant_shape(self, node: onnx.NodeProto) -> onnx.NodeProto:
        small, large = (np.int64(value.shape) for value in self._values[node.output[0]])
        if self._is_constant(node.input[1]) or np.sum(small != large) != 1:
            return node
        shape = self._constant(f"{node.output[0]}/shape", np.where(small == large, small, -1))
        return helper.make_node("Reshape", [node.input[0], shape], node.output)

    def _parts_of_a_concat(self, node: onnx.NodeProto) -> list[str] | None:
        """A greedy action is the mean, which the model has just joined to the deviation."""
        joining = self._makers.get(node.input[0])
        if not joining or joining.op_type != "Concat":
            return None
        whole = self._values[node.input[0]][1]
        axis = _attribute(joining, "axis") % whole.ndim
        if axis == 0 or not all(self._is_constant(name) for name in node.input[1:]):
            return None
        sizes = [self._values[name][1].shape[axis] for name in joining.input]
        starts = np.cumsum([0, *sizes[:-1]]).tolist()
        parts = dict(zip(zip(starts, sizes, strict=True), joining.input, strict=True))
        taken = [self._values[name][1].shape for name in node.output]
        if any(
            np.delete(shape, axis).tolist() != np.delete(whole.shape, axis).tolist()
            for shape in taken
        ):
            return None
        first = 0
        if node.op_type == "Slice":
            begins, _, *more = (self._values[name][1].tolist() for name in node.input[1:])
            axes = [one % whole.ndim for one in (more[0] if more else range(len(begins)))]
            if axis not in axes or any(step != 1 for steps in more[1:] for step in steps):
                return None
            first = begins[axes.index(axis)] % whole.shape[axis]
        lengths = [shape[axis] for shape in taken]
        wanted = list(zip(np.cumsum([first, *lengths[:-1]]).tolist(), lengths, strict=True))
        return [parts[span] for span in wanted] if all(s in parts for s in wanted) else None

    def _compared_with_the_largest(self, node: onnx.NodeProto) -> list[onnx.NodeProto]:
        (value,), (result,) = node.input, node.output
        largest = np.finfo(self._values[value][0].dtype).max
        signs = _attribute(node, "detect_positive", 1), _attribute(node, "detect_negative", 1)
        turn = {(1, 1): "Abs", (0, 1): "Neg", (1, 0): "Identity"}[signs]
        limit = self._constant(f"{result}/largest", largest)
        return [
            helper.make_node(turn, [value], [f"{result}/size"]),
            helper.make_node("Greater", [f"{result}/size", limit], [result]),
        ]

    def _needed(self, nodes: list[onnx.NodeProto]) -> list[onnx.NodeProto]:
        needed, kept = {value.name for value in self._graph.output}, []
        for node in reversed(nodes):
            if needed & {*node.output}:
                needed |= _reads(node) - {""}
                kept.append(node)
        return kept[::-1]

    def _without_identities(self, nodes: list[onnx.NodeProto]) -> list[onnx.NodeProto]:
        inputs, outputs = (
            {v.name for v in values} for values in (self._graph.input, self._graph.output)
        )
        # These keep their names: the file's own, and those that a branch reads.
        named = {name for node in nodes for name in _reads(node) - {*node.input}}
        named |= {*inputs, *outputs, *self._constants}
        renamed, kept = dict[str, str](), []

        def latest(name: str) -> str:
            return latest(renamed[name]) if name in renamed else name

        for node in nodes:
            if node.op_type == "Identity":
                source, copy = latest(node.input[0]), node.output[0]
                if copy not in named or source not in named:
                    renamed |= {source: copy} if copy in named else {copy: source}
                    continue
            kept.append(node)
        for node in kept:
            node.input[:], node.output[:] = (
                list(map(latest, node.input)),
                list(map(latest, node.output)),
            )
        return kept


def _copy(source: str, name: str) -> onnx.NodeProto:
    return helper.make_node("Identity", [source], [name])
