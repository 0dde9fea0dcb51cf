"""Quicker ways with an episode's data. Each gives the result of the code that it names."""

from __future__ import annotations

import copy
from collections.abc import Callable
from typing import Any

import numpy as np
import tree
from ray.rllib._distro.speed import fast_paths


def map_structure(function: Callable[[Any], Any], structure: Any) -> Any:
    """`tree.map_structure`"""
    kind = type(structure)
    if kind is dict:
        return {key: map_structure(function, value) for key, value in structure.items()}
    if kind is list:
        return [map_structure(function, value) for value in structure]
    if kind is float or kind is np.ndarray:
        return function(structure)
    return tree.map_structure(function, structure)


def discounted_sums(rewards: Any, gamma: float) -> Any:
    """`scipy.signal.lfilter([1], [1, -gamma], rewards, axis=0)`, whose import takes 27 MB."""
    values = np.asarray(rewards)
    plain = values.ndim == 1 and values.size and values.dtype.char in "?bhilBHILefd"
    if not (plain and fast_paths.applies()):
        import scipy.signal

        return scipy.signal.lfilter([1], [1, -gamma], values, axis=0)
    sums, carried, gamma = [], 0.0, float(gamma)
    for reward in values.tolist():
        sums.append(carried + reward)
        # The product with zero carries an infinite reward on as NaN, like the filter.
        carried = 0.0 * reward + gamma * sums[-1]
    return np.array(sums)


def viewed_steps(column: Any, first: Any, count: int, stride: int) -> Any:
    """`ray.rllib.evaluation.collectors.agent_collector.AgentCollector.build_for_training`

    Its loop over the steps of one column, as one lookup. None where that loop has to pad.
    """
    plain = type(column) is np.ndarray and column.dtype.kind in "biuf" and column.dtype.isnative
    if not (plain and count > 0 and fast_paths.applies()):
        return None
    places = np.add.outer(np.arange(count) * stride, first)
    if places.max() >= len(column):
        return None
    return column[places[:, 0] if len(first) == 1 else places]


def copy_episode(episode: Any) -> Any:
    """`copy.deepcopy(episode)`, except that the copy shares the spaces."""
    spaces = episode.observation_space, episode.action_space
    return copy.deepcopy(episode, {id(space): space for space in spaces})
