"""The steps of an export: open, translate, compare, write."""

from __future__ import annotations

import importlib
import json
import os
import sys
import tempfile
from collections.abc import Iterable
from pathlib import Path

import onnx
import ray

from . import checkpoints, comparing, spaces
from .errors import ExportError, explained
from .graph import Graph
from .new_stack import NewStackPolicy
from .old_stack import OldStackPolicy
from .policy import Policy
from .report import Report, Tensor

FORMAT_VERSION = 1


def run(
    checkpoint: str | os.PathLike[str],
    file: str | os.PathLike[str],
    policy_id: str | None,
    agent: object,
    imports: Iterable[str],
) -> Report:
    with explained("A path cannot be used", "Check it, and who may open it."):
        folder = checkpoints.find(Path(checkpoint).expanduser().resolve())
        target = Path(file).expanduser().resolve()
        _require_writable(target, folder)
    for module in [imports] if isinstance(imports, str) else imports:
        _import(module)
    with explained(f"{folder} cannot be opened", checkpoints.DAMAGED):
        policy: Policy = (
            NewStackPolicy(folder, policy_id, agent)
            if checkpoints.is_new_stack(folder)
            else OldStackPolicy(folder, policy_id)
        )
    model, graph = _translate(policy)
    comparison = comparing.compare(policy, model, graph.typical)
    _write(model, target)
    return Report(
        file=str(target),
        checkpoint=str(folder),
        algorithm=policy.algorithm,
        policy=policy.id,
        inputs=list(map(_described, model.graph.input)),
        outputs=list(map(_described, model.graph.output)),
        steps_compared=comparison.steps,
        largest_difference=comparison.largest_difference,
        seconds_per_action=comparison.seconds_per_action,
    )


def _import(module: str) -> None:
    path = Path(module).expanduser()
    if path.suffix == ".py":
        if not path.is_file():
            raise ExportError(f"There is no file {path} to import. Check the path after --import.")
        sys.path.insert(0, str(path.resolve().parent))
    with explained(f"Importing {module} failed", "Mend that, and export again."):
        importlib.import_module(path.stem if path.suffix == ".py" else module)


def _translate(policy: Policy) -> tuple[onnx.ModelProto, Graph]:
    graph = Graph()
    observation = spaces.inputs(graph, policy.observation_space)
    # The network is traced on what RLlib's own connectors make of two observations.
    (episode,) = comparing.draw_episodes(policy.observation_space, {}, count=1, steps=2)
    examples = [step.model_input for step in comparing.replay(policy, episode)]
    with explained(
        "The model cannot be traced into ONNX",
        "Its forward pass may use only its framework's own operations on tensors.",
    ):
        action = policy.translate(graph, observation, examples)
    spaces.outputs(graph, policy.action_space, action)
    metadata = {
        "format_version": str(FORMAT_VERSION),
        "observation_space": json.dumps(spaces.described(policy.observation_space)),
        "action_space": json.dumps(spaces.described(policy.action_space)),
        "algorithm": policy.algorithm,
        "policy": policy.id,
        "ray_version": ray.__version__,
    }
    return graph.finish(metadata), graph


def _described(tensor: onnx.ValueInfoProto) -> Tensor:
    kind = tensor.type.tensor_type
    dtype = onnx.helper.tensor_dtype_to_np_dtype(kind.elem_type).name
    return Tensor(tensor.name, dtype, [d.dim_param or d.dim_value for d in kind.shape.dim])


def _require_writable(target: Path, checkpoint: Path) -> None:
    if target.is_dir():
        raise ExportError(f"{target} is a folder. Name a file, such as {target / 'policy.onnx'}.")
    if not target.parent.is_dir():
        raise ExportError(f"There is no folder {target.parent}. Make it, or name another file.")
    if target.exists() and checkpoint in target.parents and target.suffix.lower() != ".onnx":
        raise ExportError(f"{target} is part of the checkpoint. Name another file.")


def _write(model: onnx.ModelProto, target: Path) -> None:
    try:
        with tempfile.TemporaryDirectory(dir=target.parent, prefix=".rllib-export-") as aside:
            whole = Path(aside, "policy.onnx")
            whole.write_bytes(model.SerializeToString())
            whole.replace(target)
    except OSError as error:
        raise ExportError(
            f"{target} cannot be written: {error.strerror}. Name a file in another folder."
        ) from error
