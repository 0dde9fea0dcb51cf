"""A policy of RLlib's old API stack, in either framework."""

from __future__ import annotations

import copy
import itertools
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import tree
from ray.rllib.connectors.action.clip import ClipActionsConnector
from ray.rllib.connectors.action.immutable import ImmutableActionsConnector
from ray.rllib.connectors.action.lambdas import ConvertToNumpyConnector
from ray.rllib.connectors.action.normalize import NormalizeActionsConnector
from ray.rllib.policy.policy import Policy
from ray.rllib.utils.first_choice import StartChoices
from ray.rllib.utils.spaces.space_utils import get_original_space
from ray.rllib.utils.typing import ActionConnectorDataType, AgentConnectorDataType

from . import checkpoints, frameworks, operations, views
from .errors import ExportError, cannot_express
from .graph import Graph
from .policy import Episode, Step

ACTION_CONNECTORS = (
    ClipActionsConnector,
    ConvertToNumpyConnector,
    ImmutableActionsConnector,
    NormalizeActionsConnector,
    StartChoices,
)


class OldStackPolicy:
    def __init__(self, checkpoint: Path, policy_id: str | None) -> None:
        saved = [folder.name for folder in checkpoint.glob("policies/*/")]
        if not saved:
            raise ExportError(f"{checkpoint} holds no policy. Copy the whole checkpoint again.")
        self.id = checkpoints.choose("policy", policy_id, saved)
        state = checkpoints.read(checkpoint / "policies" / self.id, "policy_state")
        config = state["policy_spec"]["config"]
        frameworks.require(config["framework"])
        kind = checkpoints.read(checkpoint, "algorithm_state")["algorithm_class"]
        self.algorithm = kind.rpartition(".")[2] if isinstance(kind, str) else kind.__name__
        # The machine that exports need not be the one that trained.
        config.update(num_gpus=0, num_gpus_per_env_runner=0, _fake_gpus=False, eager_tracing=False)
        self._policy = _rebuilt(state)
        if self._policy.framework == "tf2":
            from .tf_network import require_every_variable

            require_every_variable(self._policy, state["weights"])
        self._episode_ids = itertools.count()
        self.observation_space = get_original_space(self._policy.observation_space)
        self.action_space = self._policy.action_space

        views.require_known(self._policy.agent_connectors.connectors)
        for piece in self._policy.action_connectors.connectors:
            if type(piece) not in ACTION_CONNECTORS:
                raise cannot_express(piece)
        for piece in self._policy.agent_connectors.connectors:
            if hasattr(piece, "filter"):
                piece.in_eval()

    def replay(self, episode: Episode) -> Iterator[Step]:
        """As an env runner does."""
        policy, env = self._policy, next(self._episode_ids)
        for time, (observation, reward) in enumerate(copy.deepcopy(episode), -1):
            given = {"new_obs": observation, "rewards": reward, "t": time, "agent_index": 0}
            given |= {"terminateds": False, "truncateds": False, "infos": {}}
            (connected,) = policy.agent_connectors([AgentConnectorDataType(env, "agent", given)])
            batch = connected.data.sample_batch
            model_input = {
                name: tree.map_structure(_narrowed, batch[name]) for name in views.of(policy)
            }
            output = policy.compute_actions_from_input_dict(batch, explore=False)
            output = tree.map_structure(lambda column: column[0], output)
            chosen = ActionConnectorDataType(env, "agent", connected.data.raw_dict, output)
            action = policy.action_connectors(chosen).output[0]
            policy.agent_connectors.on_policy_output(chosen)
            yield Step(model_input, action)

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


def _rebuilt(state: dict[str, Any]) -> Any:
    try:
        return Policy.from_state(state)
    except KeyError as error:
        match error.args:
            case [(str(), name)]:  # A key of RLlib's registry.
                raise ExportError(
                    f"The policy uses '{name}', which nothing here has registered. Name the module "
                    "that registers it with --import."
                ) from error
        raise


def _narrowed(array: Any) -> Any:
    """Both frameworks' policies compute in float32."""
    array = np.asarray(array)
    return array.astype(np.float32) if array.dtype == np.float64 else array
