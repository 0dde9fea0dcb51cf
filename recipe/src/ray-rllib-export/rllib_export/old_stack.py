"""A policy of RLlib's old API stack, in either framework."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import tree
from ray.rllib._distro.learning.discrete_start import StartChoices
from ray.rllib.connectors.action.clip import ClipActionsConnector
from ray.rllib.connectors.action.immutable import ImmutableActionsConnector
from ray.rllib.connectors.action.lambdas import ConvertToNumpyConnector
from ray.rllib.connectors.action.normalize import NormalizeActionsConnector
from rllib_evaluate.old_stack import OldStackActor

from . import frameworks, operations, views
from .errors import cannot_express
from .graph import Graph
from .policy import Episode, Step

ACTION_CONNECTORS = (
    ClipActionsConnector,
    ConvertToNumpyConnector,
    ImmutableActionsConnector,
    NormalizeActionsConnector,
    StartChoices,
)


class OldStackPolicy(OldStackActor):
    def __init__(self, checkpoint: Path, policy_id: str | None) -> None:
        super().__init__(checkpoint, policy_id)
        frameworks.require(self._policy.framework)
        views.require_known(self._policy.agent_connectors.connectors)
        for piece in self._policy.action_connectors.connectors:
            if type(piece) not in ACTION_CONNECTORS:
                raise cannot_express(piece)

    def weights(self) -> Any:
        return self._policy.get_weights()

    def replay(self, episode: Episode) -> Iterator[Step]:
        self.reset()
        for observation, reward in episode:
            action = self.act(observation, reward)
            columns = {name: self._model_input[name] for name in views.of(self._policy)}
            yield Step(tree.map_structure(_narrowed, columns), action)

    def translate(self, graph: Graph, observation: Any, examples: list[dict[str, Any]]) -> Any:
        if self._policy.framework == "torch":
            from .torch_network import of_policy
        else:
            from .tf_network import of_policy

        network = of_policy(self._policy, examples)
        translation = views.Translation(graph, self._policy, network)
        action, states = graph.embed(network, translation.feed(observation))
        translation.remember(action, states)
        kinds = list(map(type, self._policy.action_connectors.connectors))
        normalize, clip = NormalizeActionsConnector in kinds, ClipActionsConnector in kinds
        start = StartChoices in kinds
        return operations.for_environment(graph, action, self.action_space, normalize, clip, start)


def _narrowed(array: Any) -> Any:
    """Both frameworks' policies compute in float32."""
    array = np.asarray(array)
    return array.astype(np.float32) if array.dtype == np.float64 else array
