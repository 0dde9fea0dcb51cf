"""Puts recorded observations through the connectors that the policy acts behind."""

from __future__ import annotations

import copy
import dataclasses
from typing import Any

import numpy as np
import tree
from gymnasium.spaces import Box
from ray.rllib._distro import own_code
from ray.rllib._distro.learning.recordings import arrays, units
from ray.rllib._distro.learning.recordings.steps import Steps
from ray.rllib.connectors.env_to_module import MeanStdFilter
from ray.rllib.env.single_agent_episode import SingleAgentEpisode
from ray.rllib.utils.compression import unpack_if_needed
from ray.rllib.utils.spaces import space_utils

# These of RLlib's only build the batch for acting. The learner has its own.
_BATCHING = {
    "AddObservationsFromEpisodesToBatch",
    "AddTimeDimToBatchAndZeroPad",
    "AddStatesFromEpisodesToBatch",
    "FrameStacking",
    "BatchIndividualItems",
    "NumpyToTensor",
}


def filters_in(pipeline: Any) -> list[Any]:
    return [piece for piece in pipeline.connectors if isinstance(piece, MeanStdFilter)]


def _has_shape(observations: Any, space: Any) -> bool:
    parts = tree.flatten(space_utils.get_base_struct_from_space(space))
    shapes = [np.shape(column)[1:] for column in tree.flatten(observations)]
    return shapes == [part.shape for part in parts]


class Preprocessing:
    def __init__(self, config: Any, spaces: Any) -> None:
        self._config, self._action_space = config, spaces[1]
        self.pipeline = config.build_env_to_module_connector(spaces={"__env_single__": spaces})
        self.pieces = [
            piece
            for piece in self.pipeline.connectors
            if not (own_code.is_rllibs(type(piece)) and type(piece).__name__ in _BATCHING)
        ]
        self.filters = filters_in(self.pipeline)
        # What each piece takes, and what the last one gives.
        self._spaces = [spaces[0], *(piece.observation_space for piece in self.pieces)]

    def fit(self, values: Any) -> Any:
        """A recording may hold observations that some of the pieces have been applied to."""
        for space in self._spaces:
            if (found := arrays.fitted(values, space)) is not None:
                return found
        if self._config._learner_connector:  # Which may know what to do with them.
            return space_utils.batch([unpack_if_needed(value) for value in values])
        way_out = (
            "Give the environment's own `observation_space`, and convert its observations in "
            "`env_runners(env_to_module_connector=...)`."
        )
        raise arrays.misfit("observations", values, self._spaces[0], way_out)

    def space_of(self, steps: Steps) -> Any:
        fitting = (s for s in reversed(self._spaces) if _has_shape(steps.observations, s))
        return next(fitting, self._spaces[0])

    def learn_statistics(self, recorded: list[Steps]) -> None:
        for steps in recorded:
            pieces = self._pieces_for(steps)  # It may refuse, and that should happen early.
            if any(piece._update_stats for piece in self.filters):
                self._replay(steps, pieces)
        for piece in self.filters:
            piece.set_state(piece.get_state())  # So that none is still to be merged.
            piece._update_stats = False

    def statistics(self) -> list[bytes]:
        stats = (f.running_stats for piece in self.filters for f in piece._filters.values())
        return [s.mean.tobytes() + s.std.tobytes() for s in tree.flatten(list(stats))]

    def applied(self, steps: Steps) -> Steps:
        if not (pieces := self._pieces_for(steps)):
            return steps
        episode = self._replay(steps, pieces).to_numpy()
        rewards = np.float32(episode.get_rewards())
        return dataclasses.replace(steps, observations=episode.get_observations(), rewards=rewards)

    def _pieces_for(self, steps: Steps) -> list[Any]:
        fits = [_has_shape(steps.observations, space) for space in self._spaces]
        remaining = self.pieces[fits.index(True) :] if any(fits) else []
        if units.is_marked(steps.extras) or units.setting(self._config, "input_units") == "env":
            return remaining
        if units.is_rllibs_format_1(steps.extras):
            if self._may_be_filtered(steps.seen_space):
                raise units.unknown_observations()
            if fits[-1] and not self.filters:
                return []
        # On stock Ray, a learner's connector is how a user converts recorded observations.
        return [] if self._config._learner_connector and not self.filters else remaining

    def _may_be_filtered(self, seen: Any) -> bool:
        if self.filters:
            before = self._spaces[: self.pieces.index(self.filters[0]) + 1]
            return seen not in before
        # A filter reports the range that it clips to.
        is_clipped = isinstance(seen, Box) and seen.is_bounded() and np.all(seen.low == -seen.high)
        return bool(is_clipped and np.ptp(seen.high) == 0 and seen not in self._spaces)

    def _replay(self, steps: Steps, pieces: list[Any]) -> Any:
        """Step by step, as an env runner does it, because each piece changes the newest one."""
        space = self._spaces[len(self.pieces) - len(pieces)]
        episode = SingleAgentEpisode(observation_space=space, action_space=self._action_space)
        observations = space_utils.unbatch(copy.deepcopy(steps.observations))
        actions, shared = space_utils.unbatch(steps.actions), dict[str, Any]()
        for t, (seen, infos) in enumerate(zip(observations, steps.infos, strict=True)):
            if t:
                episode.add_env_step(seen, actions[t - 1], steps.rewards[t - 1], infos)
            else:
                episode.add_env_reset(seen, infos)
            for piece in pieces:
                piece(
                    rl_module=None, batch={}, episodes=[episode], explore=False, shared_data=shared
                )
        return episode
