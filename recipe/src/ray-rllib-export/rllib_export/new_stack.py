"""A policy of RLlib's new API stack: an RLModule between two pipelines of connectors."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import tree
from ray.rllib.utils.numpy import convert_to_numpy
from rllib_evaluate import checkpoints
from rllib_evaluate.new_stack import NewStackActor

from . import connectors, frameworks
from .errors import ExportError
from .graph import Graph
from .memory import History
from .policy import Episode, Step


class NewStackPolicy(NewStackActor):
    def __init__(self, checkpoint: Path, policy_id: str | None, agent: object) -> None:
        frameworks.require("torch")
        if checkpoints.algorithm_in(checkpoint / checkpoints.CONSTRUCTOR) == "DreamerV3":
            raise ExportError(
                "DreamerV3 cannot be exported, because it draws its latent state at random even "
                "when it does not explore. Act with rllib_evaluate.load(), or train another "
                "algorithm."
            )
        super().__init__(checkpoint, policy_id, agent)
        connectors.require_known([*self._before.connectors, *self._after.connectors])

    def weights(self) -> Any:
        return convert_to_numpy(dict(self._modules[self.id].named_parameters()))

    def replay(self, episode: Episode) -> Iterator[Step]:
        self.reset()
        for observation, reward in episode:
            action, batch = self.act(observation, reward), self._pipelines.model_input
            yield Step(convert_to_numpy(batch if self._agent is None else batch[self.id]), action)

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
