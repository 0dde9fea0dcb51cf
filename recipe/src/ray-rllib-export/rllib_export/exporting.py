"""The steps of an export: open, translate, compare, write."""

from __future__ import annotations

import json
import logging
import os
from collections.abc import Iterable

import numpy as np
import onnx
import ray
import tree
from rllib_evaluate import checkpoints, environments, normalizing, sources
from rllib_evaluate.exported import FORMAT_VERSION

from . import comparing, narrowing, operations, real_episodes, simplifying, spaces, target_file
from .errors import ExportError, explained
from .graph import Graph
from .new_stack import NewStackPolicy
from .old_stack import OldStackPolicy
from .policy import Policy
from .report import Report, Tensor

logger = logging.getLogger(__package__)


def run(
    checkpoint: str | os.PathLike[str],
    file: str | os.PathLike[str],
    policy_id: str | None,
    agent: object,
    imports: Iterable[str],
    float32: bool = False,
    env: str | None = None,
    best: bool = False,
) -> Report:
    with explained("A path cannot be used", "Check it, and who may open it."):
        sources.refuse_an_archive(path := sources.local_path(checkpoint))
        folder = checkpoints.find(path, best)
        target = target_file.checked(file, folder)
    sources.import_all(imports)
    with explained(f"{folder} cannot be opened", checkpoints.DAMAGED):
        bare: NewStackPolicy | OldStackPolicy = (
            NewStackPolicy(folder, policy_id, agent)
            if checkpoints.is_new_stack(folder)
            else OldStackPolicy(folder, policy_id)
        )
    statistics = normalizing.kept_in(folder)
    policy = normalizing.scaled(bare, folder, statistics, agent)
    _require_finite(policy)
    about_the_env = environments.to_remember(folder).as_metadata()
    about_the_env |= normalizing.as_metadata(statistics)
    model, graph = _translate(policy, float32, about_the_env)
    comparison = comparing.compare(policy, model, graph.typical)
    returns = real_episodes.check(folder, policy, agent, model, env) if env else None
    target_file.write(model, target)
    for warning in (warnings := normalizing.losses_of(folder)):
        logger.warning("warning: %s", warning)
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
        returns=returns,
        warnings=warnings,
    )


def _require_finite(policy: Policy) -> None:
    """A choice among scores that are all NaN looks like any other choice."""
    scaling = policy.scaling
    numbers = tree.flatten([policy.weights(), scaling.mean, scaling.deviation])
    if not all(array is None or np.isfinite(array).all() for array in numbers):
        raise ExportError(
            "Some of the policy's weights are not finite, so this training has diverged. Export "
            "an earlier checkpoint."
        )


def _translate(
    policy: Policy, float32: bool, about_the_env: dict[str, str]
) -> tuple[onnx.ModelProto, Graph]:
    graph = Graph(float32, policy.scaling.reward_divisor)
    observation = spaces.inputs(graph, policy.observation_space)
    if policy.scaling.mean is not None:
        observation = operations.normalized(graph, observation, policy.scaling)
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
    model = graph.finish(metadata | about_the_env)
    if float32:
        narrowing.to_float32(model)
    with explained(*comparing.CANNOT_RUN):
        simplifying.simplify(model)
        narrowing.remove_inner_bytes(model)
        simplifying.simplify(model)
    return model, graph


def _described(tensor: onnx.ValueInfoProto) -> Tensor:
    kind = tensor.type.tensor_type
    dtype = onnx.helper.tensor_dtype_to_np_dtype(kind.elem_type).name
    return Tensor(tensor.name, dtype, [d.dim_param or d.dim_value for d in kind.shape.dim])
