"""Rebuilds the modules and connectors of a checkpoint of the new API stack."""

from __future__ import annotations

import contextlib
from pathlib import Path
from typing import Any

from ray.rllib.connectors.common import AgentToModuleMapping, NumpyToTensor
from ray.rllib.connectors.env_to_module import MeanStdFilter, PrevActionsPrevRewards
from ray.rllib.core.rl_module.multi_rl_module import MultiRLModule
from ray.rllib.env.multi_agent_episode import MultiAgentEpisode

from . import checkpoints
from .errors import PolicyError

PIPELINES = ("env_to_module_connector", "module_to_env_connector")


def rl_modules(checkpoint: Path, policy_id: str | None, every: bool = False) -> tuple[str, Any]:
    """Built as an env runner builds them, without the parts that only learning needs."""
    folder = checkpoint / "learner_group/learner/rl_module"
    kind, arguments, keywords = checkpoints.constructor(folder)
    specs = {name: s for name, s in keywords["rl_module_specs"].items() if not s.learner_only}
    policy_id = min(specs) if every else checkpoints.choose("policy", policy_id, specs)
    if kind is MultiRLModule and not every:  # A user's own may share parts between its modules.
        specs = {policy_id: specs[policy_id]}
    for name, spec in specs.items():
        # Several learners store their wrapper here, and the module's class in its own folder.
        if spec.module_class.__name__ == "TorchDDPRLModule":
            spec.module_class = checkpoints.constructor(folder / name)[0]
    modules = kind(*arguments, **{**keywords, "rl_module_specs": specs, "inference_only": True})
    for name in specs:
        modules[name].set_state(checkpoints.read(folder / name, "module_state"))
    return str(policy_id), modules


def connectors(checkpoint: Path, module: Any) -> list[Any]:
    holders = (checkpoint / "env_runner", checkpoint, checkpoint / "eval_env_runner")
    holder = next((folder for folder in holders if (folder / PIPELINES[0]).exists()), None)
    pipelines = (
        [_saved_pipeline(holder / name) for name in PIPELINES]
        if holder
        else _pipelines_from_config(checkpoint, module)
    )
    for piece in pipelines[0].connectors:
        if isinstance(piece, NumpyToTensor):
            piece._device = None
        if isinstance(piece, MeanStdFilter):
            piece._update_stats = False
    return pipelines


def _saved_pipeline(folder: Path) -> Any:
    checkpoints.require_parts(folder)
    kind, arguments, keywords = checkpoints.constructor(folder)
    pipeline = kind(*arguments, **keywords)
    filters = [piece for piece in pipeline.connectors if type(piece) is MeanStdFilter]
    if len(filters) > 1:
        raise PolicyError(
            "RLlib saves the statistics of only one MeanStdFilter, and this pipeline has several. "
            "Train with one."
        )
    for piece in pipeline.connectors:
        own = folder / type(piece).__name__
        if piece in filters or (any(own.glob("state.*")) and checkpoints.read(own, "state")):
            piece.set_state(checkpoints.read(own, "state"))
    return pipeline


def _pipelines_from_config(checkpoint: Path, module: Any) -> list[Any]:
    """Training from recordings saves no connectors, unless it also evaluates."""
    config = checkpoints.config_in(checkpoint)
    if config.is_online:
        raise PolicyError(
            f"{checkpoint} has lost its connectors, in env_runner. Copy the whole checkpoint again."
        )
    if config.observation_space is None and config._env_to_module_connector:
        raise PolicyError(
            "This checkpoint does not say what the environment observes. Train with "
            "`environment(observation_space=..., action_space=...)`."
        )
    source = module if config.observation_space is None else config
    spaces = {"__env_single__": (source.observation_space, source.action_space)}
    return [
        config.build_env_to_module_connector(spaces=spaces),
        config.build_module_to_env_connector(spaces=spaces),
    ]


def reads_rewards(pipeline: Any) -> bool:
    """A user's own connector may."""
    return any(
        piece.n_prev_rewards
        if type(piece) is PrevActionsPrevRewards
        else not type(piece).__module__.startswith("ray.")
        for piece in pipeline.connectors
    )


def mappings_in(pipeline: Any) -> list[Any]:
    """Only a pipeline for several agents has one."""
    return [piece for piece in pipeline.connectors if type(piece) is AgentToModuleMapping]


def agent_of(policy_id: str, pipeline: Any, wanted: object) -> Any:
    """Connectors keep spaces and statistics for each agent. None if there is only one."""
    if not (mappings := mappings_in(pipeline)):
        return None
    everyone, agents = list(pipeline.input_observation_space), []
    if wanted is not None:
        return checkpoints.choose("agent", wanted, everyone)
    with contextlib.suppress(Exception):  # The user's function may need a real episode.
        policy_of = mappings[0]._agent_to_module_mapping_fn
        agents = [agent for agent in everyone if policy_of(agent, MultiAgentEpisode()) == policy_id]
    first, *others = agents = agents or everyone
    spaces = (pipeline.input_observation_space, pipeline.input_action_space)
    has_filter = any(type(piece) is MeanStdFilter for piece in pipeline.connectors)
    if others and (has_filter or any(s[other] != s[first] for s in spaces for other in others)):
        raise PolicyError(
            f"The agents of {policy_id} have filters or spaces of their own, so each acts in its "
            f"own way. Give --agent one of: {', '.join(map(str, agents))}."
        )
    return first
