"""The names that an environment's spaces have in the file, and their description."""

from __future__ import annotations

from typing import Any

import numpy as np
import tree
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Tuple
from ray.rllib.utils.spaces.space_utils import get_base_struct_from_space
from rllib_evaluate.exported import name_of, named

from .errors import ExportError
from .graph import Graph

__all__ = ["described", "inputs", "named", "outputs", "parts"]


def parts(space: Any) -> Any:
    """A space as dicts and tuples of simple spaces."""
    nested = get_base_struct_from_space(space)
    for part in tree.flatten(nested):
        if not isinstance(part, Box | Discrete | MultiBinary | MultiDiscrete):
            raise ExportError(
                f"The space {type(part).__name__} has no fixed shape, which an ONNX tensor needs. "
                "Wrap the environment so that it uses Box or Discrete, and train again."
            )
    return nested


def inputs(graph: Graph, space: Any) -> Any:
    return tree.map_structure_with_path(
        lambda path, part: graph.input(name_of("obs", path), part.dtype, part.shape), parts(space)
    )


def outputs(graph: Graph, space: Any, action: Any) -> None:
    leaves = zip(tree.flatten_with_path(parts(space)), tree.flatten(action), strict=True)
    for (path, part), value in leaves:
        value = graph.reshape(graph.cast(value, part.dtype), part.shape)
        graph.output(name_of("action", path), value)


def described(space: Any) -> dict[str, Any]:
    """For strict JSON, which has no infinity: a missing bound is null."""
    if isinstance(space, Dict):
        return {"type": "Dict", "spaces": {str(key): described(space[key]) for key in space}}
    if isinstance(space, Tuple):
        return {"type": "Tuple", "spaces": list(map(described, space))}
    fields = {"type": type(space).__name__, "dtype": space.dtype.name, "shape": list(space.shape)}
    if isinstance(space, Box):
        return {**fields, "low": _bound(space.low), "high": _bound(space.high)}
    if isinstance(space, MultiBinary):
        return fields
    count = space.n if isinstance(space, Discrete) else space.nvec
    return {**fields, "n": count.tolist(), "start": space.start.tolist()}


def _bound(numbers: Any) -> Any:
    """One number where all are the same, as for an image."""
    written = np.where(np.isinf(numbers), None, numbers.astype(object))
    return written.flat[0] if len(set(written.flat)) == 1 else written.tolist()
