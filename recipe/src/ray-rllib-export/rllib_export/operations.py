"""What RLlib's connectors do to observations and actions, as ONNX operations."""

from __future__ import annotations

from typing import Any

import numpy as np
import tree
from gymnasium.spaces import Box, Discrete, MultiDiscrete
from ray.rllib.utils.numpy import SMALL_NUMBER
from rllib_evaluate.scaling import Scaling

from . import spaces
from .graph import FLOAT, Graph, Value


def one_hot(graph: Graph, value: Value, space: Any, from_start: bool) -> Value:
    """For a Discrete or a MultiDiscrete; any other value stays as it is.

    Without `from_start`, a choice is its own position, and a negative one counts from the end.
    """
    if not isinstance(space, Discrete | MultiDiscrete):
        return value
    counts = np.ravel(space.n if isinstance(space, Discrete) else space.nvec)
    choices = [
        np.roll(start + np.arange(count), 0 if from_start else start)
        for start, count in zip(np.ravel(space.start), counts, strict=True)
    ]
    vector = graph.reshape(graph.cast(value, np.int64), [value.size])
    repeated = graph.op("Gather", vector, np.repeat(np.arange(len(counts)), counts), axis=1)
    chosen = graph.op("Equal", repeated, np.concatenate(choices).astype(np.int64))
    return graph.cast(Value(chosen.name, bool, [counts.sum()]), FLOAT)


def filtered(graph: Graph, observation: Any, mean_std_filter: Any) -> Any:
    """What ray.rllib.utils.filter.MeanStdFilter answers, to float32's precision at least."""

    def one(value: Value, seen: Any, shape: Any) -> Value:
        if shape is None:
            return value
        _note_typical(graph, value, seen.mean, seen.std)
        result = _as_floats(graph, value)
        if mean_std_filter.demean:
            result = _centred(graph, result, seen.mean, seen.std)
        if mean_std_filter.destd:
            result = graph.arithmetic("Div", result, seen.std + SMALL_NUMBER)
        if mean_std_filter.clip:
            result = clipped(graph, result, -mean_std_filter.clip, mean_std_filter.clip)
        return graph.cast(result, value.dtype if value.dtype.kind == "f" else FLOAT)

    leaves = map(tree.flatten, (observation, mean_std_filter.running_stats, mean_std_filter.shape))
    return tree.unflatten_as(observation, [one(*leaf) for leaf in zip(*leaves, strict=True)])


def normalized(graph: Graph, value: Value, scaling: Scaling) -> Value:
    """What Gymnasium's NormalizeObservation answers once it is frozen."""
    _note_typical(graph, value, scaling.mean, scaling.deviation)
    centred = _centred(graph, _as_floats(graph, value), scaling.mean, scaling.deviation)
    return graph.cast(graph.arithmetic("Div", centred, scaling.deviation), FLOAT)


def _as_floats(graph: Graph, value: Value) -> Value:
    return graph.cast(value, FLOAT if graph.float32 else np.promote_types(value.dtype, FLOAT))


def _centred(graph: Graph, value: Value, mean: Any, deviation: Any) -> Value:
    result = graph.arithmetic("Sub", value, mean)
    # A sensor that barely moves around a large value would show the mean's rounding.
    rounding = mean - np.asarray(mean, result.dtype)
    if np.any(abs(rounding) > 1e-6 * deviation):
        result = graph.arithmetic("Sub", result, rounding)
    return result


def _note_typical(graph: Graph, value: Value, mean: Any, deviation: Any) -> None:
    start = 0
    for name, size in value.runs:
        if name:
            run = slice(start, start + size)
            graph.typical[name] = np.ravel(mean)[run], np.ravel(deviation)[run]
        start += size


def clipped(graph: Graph, value: Value, low: Any, high: Any) -> Value:
    return graph.arithmetic("Min", graph.arithmetic("Max", value, low), high)


def for_environment(
    graph: Graph, action: Any, space: Any, normalize: bool, clip: bool, start: bool = False
) -> Any:
    """What `unsquash_action` and then `clip_action` do. `start` shifts choices in any case."""

    def one(value: Value, part: Any) -> Value:
        value = graph.reshape(
            graph.cast(value, np.promote_types(value.dtype, part.dtype)), part.shape
        )
        if isinstance(part, Discrete | MultiDiscrete) and (normalize or start):
            return graph.arithmetic("Add", value, part.start)
        if not isinstance(part, Box):
            return value
        continuous = part.dtype.kind == "f"
        if normalize and part.is_bounded() and continuous:
            half_range = (np.float64(part.high) - part.low) / 2
            value = graph.arithmetic("Mul", value, half_range)
            value = graph.arithmetic("Add", value, part.low + half_range)
        elif normalize and part.is_bounded():
            value = graph.arithmetic("Add", value, part.low)
        if clip or (normalize and continuous):
            value = clipped(graph, value, part.low, part.high)
        return value

    leaves = zip(tree.flatten(action), tree.flatten(spaces.parts(space)), strict=True)
    return [one(*leaf) for leaf in leaves]
