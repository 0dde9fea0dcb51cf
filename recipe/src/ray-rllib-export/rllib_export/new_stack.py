"""A policy of RLlib's new API stack: an RLModule between two pipelines of connectors."""

from __future__ import annotations

import contextlib
import copy
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import tree
from ray.rllib.connectors.common import AgentToModuleMapping, NumpyToTensor
from ray.rllib.connectors.env_to_module import MeanStdFilter
from ray.rllib.core.rl_module.multi_rl_module import MultiRLModule
from ray.rllib.env.multi_agent_episode import MultiAgentEpisode
from ray.rllib.env.single_agent_episode import SingleAgentEpisode
from ray.rllib.utils.numpy import convert_to_numpy
from ray.rllib.utils.spaces.space_utils import unbatch

from . import checkpoints, connectors, frameworks
from .errors import ExportError
from .graph import Graph
from .memory import History
from .policy import Episode, Step

PIPELINES = ("env_to_module_connector", "module_to_env_connector")


class NewStackPolicy:
    def __init__(self, checkpoint: Path, policy_id: str | None, agent: object) -> None:
        frameworks.require("torch")
        self.algorithm = checkpoints.algorithm_in(checkpoint / checkpoints.CONSTRUCTOR)
        if self.algorithm == "DreamerV3":
            raise ExportError(
                "DreamerV3 cannot be exported, because it draws its latent state at random even "
                "when it does not explore. Run it with RLlib, or train another algorithm."
            )
        self.id, self._modules = _modules(checkpoint / "learner_group/learner/rl_module", policy_id)
        self._before, self._after = _pipelines(checkpoint, self._modules[self.id])
        connectors.require_known([*self._before.connectors, *self._after.connectors])
        self._agent = _agent_of(self.id, self._before, agent)
        self.observation_space = connectors.of(self._agent, self._before.input_observation_space)
        self.action_space = connectors.of(self._agent, self._before.input_action_space)

    def replay(self, episode: Episode) -> Iterator[Step]:
        """As an env runner does."""
        agent, several = self._agent, self._agent is not None
        module = self._modules if several else self._modules[self.id]
        spaces = {
            "observation_space": self._before.input_observation_space,
            "action_space": self._before.input_action_space,
        }
        record = (
            MultiAgentEpisode(agent_module_ids={agent: self.id}, **spaces)
            if several
            else SingleAgentEpisode(**spaces)
        )
        common = {"rl_module": module, "episodes": [record], "explore": False, "shared_data": {}}

        def keyed(value: Any) -> Any:
            return {agent: value} if several else value

        outputs: dict[str, Any] = {}
        for observation, reward in copy.deepcopy(episode):
            if outputs:
                given = keyed(observation), keyed(outputs.pop("actions")), keyed(reward)
                record.add_env_step(*given, extra_model_outputs=keyed(outputs))
            elif several:
                record.add_env_reset(observations=keyed(observation))
            else:
                record.add_env_reset(observation)
            batch = self._before(batch={}, **common)
            model_input = convert_to_numpy(batch[self.id] if several else batch)
            columns = self._after(batch=module.forward_inference(batch), **common)
            outputs = {name: self._row(name, column) for name, column in columns.items()}
            yield Step(model_input, outputs.pop("actions_for_env", outputs["actions"]))

    def _row(self, name: str, column: Any) -> Any:
        if self._agent is not None:
            return column[0][self._agent]
        return (unbatch(column) if name in ("actions", "actions_for_env") else column)[0]

    def translate(self, graph: Graph, observation: Any, examples: list[dict[str, Any]]) -> Any:
        from . import torch_network

        translation = connectors.Translation(graph, self._agent, self.action_space)
        feed = {"obs": translation.observation(self._before.connectors, observation)}
        initial = convert_to_numpy(self._modules[self.id].get_initial_state())
        states = [History(graph, part.shape, 1, part) for part in tree.flatten(initial or [])]
        if states:
            feed["state_in"] = tree.unflatten_as(initial, [state.ago(1) for state in states])
        network = torch_network.of_module(self._modules, self.id, examples)
        action, next_states = graph.embed(network, feed)
        for state, value in zip(states, tree.flatten(next_states), strict=True):
            state.push(value)
        return translation.action(self._after.connectors, action)


def _modules(folder: Path, policy_id: str | None) -> tuple[str, Any]:
    """Built as an env runner builds them, without the parts that only learning needs."""
    kind, arguments, keywords = checkpoints.constructor(folder)
    specs = {name: s for name, s in keywords["rl_module_specs"].items() if not s.learner_only}
    policy_id = checkpoints.choose("policy", policy_id, specs)
    if kind is MultiRLModule:  # A user's own may share parts between its modules.
        specs = {policy_id: specs[policy_id]}
    modules = kind(*arguments, **{**keywords, "rl_module_specs": specs, "inference_only": True})
    for name in specs:
        modules[name].set_state(checkpoints.read(folder / name, "module_state"))
    return str(policy_id), modules


def _pipelines(checkpoint: Path, module: Any) -> list[Any]:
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
    kind, arguments, keywords = checkpoints.constructor(folder)
    pipeline = kind(*arguments, **keywords)
    filters = [piece for piece in pipeline.connectors if type(piece) is MeanStdFilter]
    if len(filters) > 1:
        raise ExportError(
            "RLlib saves the statistics of only one MeanStdFilter, and this pipeline has several. "
            "Train with one."
        )
    for piece in filters:
        piece.set_state(checkpoints.read(folder / "MeanStdFilter", "state"))
    return pipeline


def _pipelines_from_config(checkpoint: Path, module: Any) -> list[Any]:
    """Training from recordings saves no connectors, unless it also evaluates."""
    algorithm, (saved, *_), _ = checkpoints.constructor(checkpoint)
    config = type(algorithm.get_default_config()).from_state(saved)
    if config.is_online:
        raise ExportError(f"{checkpoint} has lost its connectors. Copy the whole checkpoint again.")
    if config.observation_space is None and config._env_to_module_connector:
        raise ExportError(
            "This checkpoint does not say what the environment observes. Train with "
            "`environment(observation_space=..., action_space=...)`."
        )
    source = module if config.observation_space is None else config
    spaces = {"__env_single__": (source.observation_space, source.action_space)}
    return [
        config.build_env_to_module_connector(spaces=spaces),
        config.build_module_to_env_connector(spaces=spaces),
    ]


def _agent_of(policy_id: str, pipeline: Any, wanted: object) -> Any:
    """Connectors keep spaces and statistics for each agent. None if there is only one."""
    mappings = [piece for piece in pipeline.connectors if type(piece) is AgentToModuleMapping]
    if not mappings:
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
        raise ExportError(
            f"The agents of {policy_id} have filters or spaces of their own, so each needs its own "
            f"file. Give --agent one of: {', '.join(map(str, agents))}."
        )
    return first
