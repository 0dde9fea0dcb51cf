"""Draws train batches from a recording, in the learner's process and with its current module.

The learner's connectors get whole runs of steps, so a return counts every later reward.
"""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import tree
from ray.rllib._distro.learning.recordings import arrays, units
from ray.rllib._distro.learning.recordings.steps import Steps
from ray.rllib.connectors.connector_v2 import ConnectorV2
from ray.rllib.connectors.learner import GeneralAdvantageEstimation
from ray.rllib.core import DEFAULT_MODULE_ID
from ray.rllib.policy.sample_batch import MultiAgentBatch, SampleBatch
from ray.rllib.utils.framework import try_import_torch
from ray.rllib.utils.numpy import convert_to_numpy

torch, _ = try_import_torch()

STEPS_AT_ONCE = 2000  # Bounds the memory for a pass through the critic.


class CarryStates(ConnectorV2):
    """Starts each sequence from the state in which the one before it ends, as in acting."""

    def __call__(self, *, rl_module: Any, batch: Any, episodes: Any, **_: Any) -> Any:
        module, columns = rl_module[DEFAULT_MODULE_ID].unwrapped(), batch[DEFAULT_MODULE_ID]
        counts = np.array(
            [math.ceil(len(e) / module.model_config["max_seq_len"]) for e in episodes]
        )
        firsts = np.cumsum(counts) - counts
        for later in range(1, counts.max()):
            rows = firsts[counts > later] + later
            states = module.forward_exploration(arrays.rows(columns, rows - 1))["state_out"]
            for column, state in zip(
                *map(tree.flatten, (columns["state_in"], states)), strict=True
            ):
                column[rows] = state
        return batch


def _groups(recorded: list[Steps]) -> Iterator[list[Steps]]:
    starts = np.cumsum([0, *(len(steps.rewards) for steps in recorded)]) // STEPS_AT_ONCE
    for _, group in itertools.groupby(zip(starts, recorded, strict=False), lambda pair: pair[0]):
        yield [steps for _, steps in group]


def _columns(recorded: list[Steps], pipeline: Any, module: Any) -> Any:
    shared = set.intersection(*(set(steps.extras) for steps in recorded))
    extras = sorted(shared - {units.FORMAT, units.POLICY_ACTIONS})
    parts = []
    for group in _groups(recorded):
        episodes = [steps.episode(extras) for steps in group]
        with torch.no_grad():
            batch = pipeline(rl_module=module, batch={}, episodes=episodes, shared_data={})
        parts.append(convert_to_numpy(dict(batch[DEFAULT_MODULE_ID])))
    columns = arrays.joined(parts)
    if (mask := columns.get("loss_mask")) is None:
        return columns
    return arrays.rows(columns, mask.reshape(len(mask), -1).any(axis=1))


def _draw(
    config: Any, recorded: list[Steps], spaces: Any, module: Any, size: int, device: Any, seed: Any
) -> Iterator[Any]:
    """Every step once, in a random order, and then again without end."""
    pipeline = config.build_learner_connector(*spaces, device=device)
    has_critic = any(isinstance(piece, GeneralAdvantageEstimation) for piece in pipeline.connectors)
    if is_stateful := module.is_stateful():
        if has_critic:
            pipeline.insert_before(GeneralAdvantageEstimation, CarryStates())
        else:
            pipeline.append(CarryStates())
    stay_valid = config.materialize_mapped_data and not (has_critic or is_stateful)
    random, columns = np.random.default_rng(seed), None
    while True:
        if columns is None or not stay_valid:
            columns = _columns(recorded, pipeline, module)
        count = len(tree.flatten(columns)[0])
        lengths = columns.get("seq_lens", np.ones(count))
        at_once = max(1, int(size / lengths.mean()))
        for rows in np.resize(random.permutation(count), (math.ceil(count / at_once), at_once)):
            batch = SampleBatch(arrays.rows(columns, rows), _zero_padded=is_stateful)
            yield MultiAgentBatch({DEFAULT_MODULE_ID: batch}, int(lengths[rows].sum()))


class Endless(Iterator[Any]):
    """An error or a Ctrl-C ends a generator for good, and the program may call `train()` again."""

    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        self._start = functools.partial(_draw, *arguments, **keywords)
        self._batches = self._start()

    def __next__(self) -> Any:
        if (batch := next(self._batches, None)) is not None:
            return batch
        self._batches = self._start()
        return next(self._batches)


class Updates:
    """Takes the place of a learner's `ray.rllib.utils.minibatch_utils.MiniBatchRayDataIterator`."""

    def __init__(self, learner: Any, batches: Iterator[Any]) -> None:
        self._learner, self._batches = learner, batches

    def __iter__(self) -> Iterator[Any]:
        count = self._learner.config.dataset_num_iters_per_learner or 1
        return map(self._learner._convert_batch_type, itertools.islice(self._batches, count))
