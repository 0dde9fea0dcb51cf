"""Translates the connectors of the new API stack."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import tree
from ray.rllib.connectors import common, env_to_module, module_to_env
from ray.rllib.connectors.common.flatten_observations import FlattenObservations
from ray.rllib.connectors.common.frame_stacking import FrameStacking

from . import memory, operations, spaces
from .errors import ExportError, cannot_express
from .graph import Graph, Value

# These only arrange, batch and convert, which the graph and the traced network do too.
ARRANGING = (
    common.AddObservationsFromEpisodesToBatch,
    common.AddStatesFromEpisodesToBatch,
    common.AddTimeDimToBatchAndZeroPad,
    common.AgentToModuleMapping,
    common.BatchIndividualItems,
    common.NumpyToTensor,
    module_to_env.GetActions,
    module_to_env.ListifyDataForVectorEnv,
    module_to_env.ModuleToAgentUnmapping,
    module_to_env.RemoveSingleTsTimeRankFromBatch,
    module_to_env.TensorToNumpy,
    module_to_env.UnBatchToIndividualItems,
)
# By exact class, because a subclass may do anything.
CHANGING = {
    FlattenObservations: "_flattened",
    FrameStacking: "_stacked",
    env_to_module.MeanStdFilter: "_filtered",
    env_to_module.PrevActionsPrevRewards: "_with_previous",
}


def require_known(pieces: Sequence[Any]) -> None:
    for piece in pieces:
        if type(piece) not in (*ARRANGING, *CHANGING, module_to_env.NormalizeAndClipActions):
            raise cannot_express(piece)


def of(agent: Any, by_agent: Any) -> Any:
    return by_agent if agent is None else by_agent[agent]


class Translation:
    def __init__(self, graph: Graph, agent: Any, action_space: Any) -> None:
        self._graph, self._agent, self._action_space = graph, agent, action_space
        self._past_actions: list[memory.History] = []

    def observation(self, pieces: Sequence[Any], observation: Any) -> Any:
        batched_by = None
        for piece in pieces:
            if type(piece) in CHANGING:
                if batched_by:
                    raise ExportError(
                        f"{type(piece).__name__} comes after {batched_by}, where RLlib does not "
                        "apply it to the observation that the model gets. Put it first, and "
                        "train again."
                    )
                observation = getattr(self, CHANGING[type(piece)])(piece, observation)
            if type(piece) in (FrameStacking, common.AddObservationsFromEpisodesToBatch):
                batched_by = batched_by or type(piece).__name__
        return observation

    def action(self, pieces: Sequence[Any], action: Any) -> Any:
        for history in self._past_actions:
            history.push(self._flat(action, spaces.parts(self._action_space)))
        for piece in pieces:
            if type(piece) is module_to_env.NormalizeAndClipActions:
                normalize = piece.normalize_actions
                clip = piece.clip_actions and not normalize
                space = self._action_space
                return operations.for_environment(self._graph, action, space, normalize, clip, True)
        return action

    def _flat(self, nested: Any, parts: Any) -> Value:
        # PrevActionsPrevRewards declares its last parts even where it leaves them out.
        pairs = zip(tree.flatten(nested), tree.flatten(parts), strict=False)
        return self._graph.flat([operations.one_hot(self._graph, *pair, False) for pair in pairs])

    def _flattened(self, piece: Any, observation: Any) -> Any:
        if piece._agent_ids is not None and self._agent not in piece._agent_ids:
            return observation
        if piece._keys_to_remove and isinstance(observation, dict):
            observation = {k: v for k, v in observation.items() if k not in piece._keys_to_remove}
        return self._flat(observation, of(self._agent, piece._input_obs_base_struct))

    def _filtered(self, piece: Any, observation: Any) -> Any:
        return operations.filtered(self._graph, observation, piece._filters[self._agent])

    def _stacked(self, piece: Any, observation: Value) -> Value:
        return self._graph.concat(memory.recent(self._graph, observation, piece.num_frames)[::-1])

    def _with_previous(self, piece: Any, observation: Any) -> Any:
        graph, added = self._graph, {piece.ORIG_OBS_KEY: observation}
        if count := piece.n_prev_actions:
            history = memory.History(graph, [self._action_space.n], count)
            self._past_actions.append(history)
            added[piece.PREV_ACTIONS_KEY] = graph.flat(
                [history.ago(i) for i in range(count, 0, -1)]
            )
        if count := piece.n_prev_rewards:
            rewards = memory.recent(graph, memory.previous_reward(graph), count)
            added[piece.PREV_REWARDS_KEY] = graph.flat(rewards[::-1])
        return added
