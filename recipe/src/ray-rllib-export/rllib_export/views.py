"""Translates the old API stack's way from an observation to the columns that its model views."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import tree
from ray.rllib._distro.learning import flat_layout
from ray.rllib.connectors.agent import mean_std_filter
from ray.rllib.connectors.agent.clip_reward import ClipRewardAgentConnector
from ray.rllib.connectors.agent.obs_preproc import ObsPreprocessorConnector
from ray.rllib.connectors.agent.state_buffer import StateBufferConnector
from ray.rllib.connectors.agent.view_requirement import ViewRequirementAgentConnector
from ray.rllib.evaluation.collectors.agent_collector import AgentCollector
from ray.rllib.models import preprocessors
from ray.rllib.utils.numpy import convert_to_numpy

from . import memory, operations
from .errors import ExportError, cannot_express
from .graph import FLOAT, Graph, Network, Value

FILTERS = (
    mean_std_filter.MeanStdObservationFilterAgentConnector,
    mean_std_filter.ConcurrentMeanStdObservationFilterAgentConnector,
)
OTHERS = (
    ClipRewardAgentConnector,
    ObsPreprocessorConnector,
    StateBufferConnector,
    ViewRequirementAgentConnector,
)


def require_known(pieces: Sequence[Any]) -> None:
    for piece in pieces:
        if type(piece) not in (*FILTERS, *OTHERS):
            raise cannot_express(piece)


def of(policy: Any) -> dict[str, Any]:
    """The view requirements of the columns that the model acts on."""
    return {
        name: view
        for name in policy.model.view_requirements
        if (view := policy.view_requirements.get(name))
        and (view.used_for_compute_actions or name == "obs")
        and not name.startswith("state_out_")
    }


class Translation:
    def __init__(self, graph: Graph, policy: Any, network: Network) -> None:
        self._graph, self._policy, self._network = graph, policy, network
        self._pieces = policy.agent_connectors.connectors
        self._histories: dict[str, list[memory.History]] = {}

    def feed(self, observation: Any) -> dict[str, Any]:
        for piece in self._pieces:
            if type(piece) is ObsPreprocessorConnector:
                observation = self._preprocessed(piece._preprocessor, observation)
            elif type(piece) in FILTERS:
                observation = self._filtered(piece, observation)
        views = of(self._policy)
        sources = {name: view.data_col or name for name, view in views.items()}
        lags = {name: self._lags(view, sources[name]) for name, view in views.items()}
        feed = {}
        for source in dict.fromkeys(sources.values()):
            names = [name for name in views if sources[name] == source]
            leaves = self._by_lag(source, observation, max(max(lags[name]) for name in names))
            for name in names:
                windows = [self._window([leaf[lag] for lag in lags[name]]) for leaf in leaves]
                feed[name] = tree.unflatten_as(self._network.takes[name], windows)
        return feed

    def remember(self, action: Any, states: Sequence[Value]) -> None:
        outputs = {f"state_out_{i}": [state] for i, state in enumerate(states)}
        outputs["actions"] = self._as_recorded(action)
        for source, histories in self._histories.items():
            for history, value in zip(histories, outputs[source], strict=True):
                history.push(value)

    def _lags(self, view: Any, source: str) -> Any:
        """How many steps ago each entry of a view happened, as RLlib's env runners read it."""
        views = self._policy.view_requirements
        if source in ("actions", "rewards") and f"prev_{source}" in views:
            # They read these one step late, and the oldest wraps around to the newest.
            return -view.shift_arr % AgentCollector(views).shift_before + 1
        return -view.shift_arr

    def _window(self, values: list[Value]) -> Value:
        if len(values) == 1:
            return values[0]
        return self._graph.concat([self._graph.reshape(value, [value.size]) for value in values])

    def _by_lag(self, source: str, observation: Any, deepest: int) -> list[dict[int, Value]]:
        """For each leaf of a column, its value so many steps ago."""
        graph = self._graph
        if source == "obs":
            leaves = tree.flatten(observation)
            return [dict(enumerate(memory.recent(graph, v, deepest + 1, True))) for v in leaves]
        if source == "rewards":
            return [dict(enumerate(memory.recent(graph, self._reward(), deepest), 1))]
        if source == "actions":
            initial = [np.zeros(array.shape[1:]) for array in tree.flatten(self._network.gives[0])]
            if self._joins_actions():
                initial = [np.concatenate([np.ravel(zeros) for zeros in initial])]
        elif source.startswith("state_out_"):
            index = int(source.removeprefix("state_out_"))
            shape = self._network.gives[1][index].shape[1:]
            initial = [np.reshape(convert_to_numpy(self._policy.get_initial_state()[index]), shape)]
        else:
            raise ExportError(
                f"The model views the column '{source}', which a robot does not have. Put what it "
                "needs into the observation, and train again."
            )
        histories = [memory.History(graph, first.shape, deepest, first) for first in initial]
        self._histories[source] = histories
        return [{lag: past.ago(lag) for lag in range(1, deepest + 1)} for past in histories]

    def _joins_actions(self) -> bool:
        return not self._policy.config["_disable_action_flattening"]

    def _as_recorded(self, action: Any) -> list[Value]:
        leaves: list[Value] = tree.flatten(action)
        return [self._graph.flat(leaves)] if self._joins_actions() and self._histories else leaves

    def _reward(self) -> Value:
        reward = memory.previous_reward(self._graph)
        for piece in self._pieces:
            if type(piece) is ClipRewardAgentConnector and piece.sign:
                reward = self._graph.op("Sign", reward)
            elif type(piece) is ClipRewardAgentConnector and piece.limit:
                reward = operations.clipped(self._graph, reward, -piece.limit, piece.limit)
        return reward

    def _filtered(self, piece: Any, observation: Any) -> Any:
        result = operations.filtered(self._graph, observation, piece.filter)
        rounded = flat_layout.is_stock(piece._space) and isinstance(result, Value)
        return self._graph.cast(result, observation.dtype) if rounded else result

    def _preprocessed(self, preprocessor: Any, value: Any) -> Any:
        graph, kind, space = self._graph, type(preprocessor), preprocessor._obs_space
        if kind in (
            preprocessors.DictFlatteningPreprocessor,
            preprocessors.TupleFlatteningPreprocessor,
        ):
            parts = flat_layout.values(space, value) if isinstance(value, dict) else value
            pairs = zip(preprocessor.preprocessors, parts, strict=True)
            return graph.flat([self._preprocessed(*pair) for pair in pairs])
        if kind is preprocessors.OneHotPreprocessor:
            return operations.one_hot(graph, value, space, from_start=True)
        if kind is preprocessors.AtariRamPreprocessor and flat_layout.is_atari_memory(space):
            centred = graph.arithmetic("Sub", graph.cast(value, FLOAT), 128)
            return graph.arithmetic("Div", centred, 128)
        if kind in (preprocessors.AtariRamPreprocessor, preprocessors.MultiBinaryPreprocessor):
            return graph.cast(value, FLOAT)
        if kind is preprocessors.NoPreprocessor:
            return value
        raise cannot_express(preprocessor)
