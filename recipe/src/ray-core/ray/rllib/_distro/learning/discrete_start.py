"""Sends the choices of a Discrete or MultiDiscrete that does not start at 0.

A model that learns gives the position of its choice. A scripted one gives the choice itself.
`unsquash_action` takes everything for a position, and runs only with `normalize_actions`.
"""

from __future__ import annotations

import copy
from typing import Any

import numpy as np
import tree
from gymnasium import spaces
from ray.rllib._distro import own_code
from ray.rllib.connectors.connector import ActionConnector
from ray.rllib.connectors.registry import register_connector
from ray.rllib.utils.spaces.space_utils import get_base_struct_from_space


def _has_start(part: Any) -> bool:
    return isinstance(part, spaces.Discrete | spaces.MultiDiscrete) and bool(np.any(part.start))


def matters(space: Any) -> bool:
    return any(map(_has_start, tree.flatten(get_base_struct_from_space(space))))


def _shifted(action: Any, struct: Any, times: int) -> Any:
    def shift(value: Any, part: Any) -> Any:
        return (value + times * part.start).astype(part.dtype) if _has_start(part) else value

    return tree.map_structure(shift, action, struct) if times else action


def correct_batch(connector: Any, rl_module: Any, batch: dict[str, Any]) -> None:
    """For NormalizeAndClipActions, once it has done its own work."""
    struct = connector._action_space_struct
    if vars(connector).get("_checked_struct") is not struct:
        connector._checked_struct = struct
        connector._has_starts = any(map(_has_start, tree.flatten(struct)))
    if not connector._has_starts:
        return
    if not (connector.normalize_actions or connector.clip_actions):
        if "actions_for_env" in batch:  # The module has said what the environment gets.
            return
        batch["actions_for_env"] = copy.deepcopy(batch["actions"])

    def correct(action: Any, episode: Any, agent: Any, module_id: Any) -> Any:
        key = (episode,) if agent is None else (episode, agent, module_id)
        module = rl_module if agent is None else rl_module[module_id]
        # RLlib's DQN and DreamerV3 choose for themselves, and give no distribution.
        forward = (module._forward_exploration, module._forward_inference, module._forward)
        learned = key in batch.get("action_dist_inputs", ()) or all(
            map(own_code.is_rllibs, forward)
        )
        own_struct = struct if agent is None else struct[agent]
        return _shifted(action, own_struct, learned - bool(connector.normalize_actions))

    connector.foreach_batch_item_change_in_place(batch, "actions_for_env", correct)


def _is_learned(policy: Any) -> bool:
    return getattr(policy, "model", None) is not None or policy.dist_class is not None


def space_for_connectors(policy: Any) -> Any:
    """On the old API stack, a scripted policy's connectors see choices that start at 0."""
    if _is_learned(policy) or not matters(policy.action_space):
        return policy.action_space
    space = copy.deepcopy(policy.action_space)
    for part in filter(_has_start, tree.flatten(get_base_struct_from_space(space))):
        part.start = part.start * 0
    return space


def corrected(policy: Any, action: Any, unsquashed: bool) -> Any:
    """For Algorithm's own ways to act. A caller who turns unsquashing off wants the position."""
    if not matters(policy.action_space):
        return action
    connectors = policy.action_connectors or {StartChoices: None}
    wanted = _is_learned(policy) and bool(unsquashed or connectors[StartChoices])
    return _shifted(action, policy.action_space_struct, wanted - bool(unsquashed))


class StartChoices(ActionConnector):
    """The old API stack's connector for a policy without `normalize_actions`."""

    def __init__(self, ctx: Any) -> None:
        super().__init__(ctx)
        self._struct = get_base_struct_from_space(ctx.action_space)

    def transform(self, ac_data: Any) -> Any:
        actions, *others = ac_data.output
        output = (_shifted(actions, self._struct, 1), *others)
        return type(ac_data)(ac_data.env_id, ac_data.agent_id, ac_data.input_dict, output)

    def to_state(self) -> tuple[str, None]:
        return StartChoices.__name__, None

    @staticmethod
    def from_state(ctx: Any, params: None) -> StartChoices:
        return StartChoices(ctx)


register_connector(StartChoices.__name__, StartChoices)
