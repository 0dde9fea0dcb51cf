"""An actor of RLlib's old API stack, in either framework."""

from __future__ import annotations

import itertools
import weakref
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import tree
from ray.rllib.models.modelv2 import ModelV2
from ray.rllib.policy.policy import Policy
from ray.rllib.utils.spaces.space_utils import get_original_space
from ray.rllib.utils.typing import ActionConnectorDataType, AgentConnectorDataType

from . import checkpoints
from .actor import Actor
from .errors import PolicyError

_episode_ids = itertools.count()


class _Episode:
    """The connectors keep what they know of it under its number, for as long as it lives."""

    def __init__(self, connectors: Any) -> None:
        self.id, self.time = next(_episode_ids), -1
        weakref.finalize(self, connectors.reset, self.id)


class OldStackActor(Actor):
    def __init__(self, checkpoint: Path, policy_id: str | None) -> None:
        checkpoints.require_parts(checkpoint, policy_id)
        saved = [folder.name for folder in checkpoint.glob("policies/*/")]
        if not saved:
            raise PolicyError(f"{checkpoint} holds no policy. Copy the whole checkpoint again.")
        self.id = checkpoints.choose("policy", policy_id, saved)
        state = checkpoints.read(checkpoint / "policies" / self.id, "policy_state")
        config = state["policy_spec"]["config"]
        checkpoints.require_framework(config["framework"])
        kind = checkpoints.read(checkpoint, "algorithm_state")["algorithm_class"]
        self.algorithm = kind.rpartition(".")[2] if isinstance(kind, str) else kind.__name__
        # The machine that acts need not be the one that trained.
        config.update(num_gpus=0, num_gpus_per_env_runner=0, _fake_gpus=False, eager_tracing=False)
        self._policy = _rebuilt(state)
        if self._policy.framework == "tf2":
            _require_every_variable(self._policy, state["weights"])
        self.observation_space = get_original_space(self._policy.observation_space)
        self.action_space = self._policy.action_space
        views = self._policy.model.view_requirements
        self.reads_rewards = any(view.data_col == "rewards" for view in views.values())
        for piece in self._policy.agent_connectors.connectors:
            if hasattr(piece, "filter"):
                piece.in_eval()
        self.reset()

    def reset(self) -> None:
        self._episode = _Episode(self._policy.agent_connectors)

    def _act(self, observation: Any, reward: float, info: Any) -> Any:
        """As an env runner does."""
        policy, env = self._policy, self._episode.id
        given = {"new_obs": observation, "rewards": reward, "t": self._episode.time}
        given |= {"agent_index": 0, "terminateds": False, "truncateds": False, "infos": info}
        self._episode.time += 1
        (connected,) = policy.agent_connectors([AgentConnectorDataType(env, "agent", given)])
        batch = connected.data.sample_batch
        self._model_input = dict(batch)
        output = policy.compute_actions_from_input_dict(batch, explore=False)
        output = tree.map_structure(lambda column: column[0], output)
        chosen = ActionConnectorDataType(env, "agent", connected.data.raw_dict, output)
        action = policy.action_connectors(chosen).output[0]
        policy.agent_connectors.on_policy_output(chosen)
        return action


def _rebuilt(state: dict[str, Any]) -> Any:
    try:
        return Policy.from_state(state)
    except KeyError as error:
        match error.args:
            case [(str(), name)]:  # A key of RLlib's registry.
                raise PolicyError(
                    f"The policy uses '{name}', which nothing here has registered. Name the module "
                    "that registers it with --import."
                ) from error
        raise


def _require_every_variable(policy: Any, weights: list[Any]) -> None:
    """The others would be random, and nothing would show it."""
    from ray.rllib._distro.tf import state as tf_state

    saved = set(map(id, tf_state.variables_for(policy, weights)))
    if lost := [variable for variable in _variables(policy.model) if id(variable) not in saved]:
        raise PolicyError(
            f"The checkpoint lacks {len(lost)} of the model's variables. Stock Ray leaves out "
            "those that share a name, and `register_variables` those that it is not given. Train "
            "again with these packages, and without that call."
        )


def _variables(model: Any) -> Iterator[Any]:
    import tensorflow as tf

    for part in vars(model).values():
        if isinstance(part, tf.Module):
            yield from (variable for variable in part.variables if variable.trainable)
        elif isinstance(part, ModelV2):
            yield from _variables(part)
