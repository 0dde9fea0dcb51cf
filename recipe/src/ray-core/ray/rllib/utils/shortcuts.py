"""Quicker ways through what RLlib does at every step.

Each gives, bit for bit, the result of the general code that its docstring names.
"""

from __future__ import annotations

import cmath
import copy
import sys
from collections.abc import Callable
from typing import Any

import numpy as np
import tree


def flat_key(key: Any) -> tuple[Any, ...]:
    """`tuple(tree.flatten(key))`"""
    if type(key) is str:
        return (key,)
    if type(key) is tuple:
        for part in key:
            if type(part) is not str:
                break
        else:
            return key
    return tuple(tree.flatten(key))


def map_structure(function: Callable[[Any], Any], structure: Any) -> Any:
    """`tree.map_structure`"""
    kind = type(structure)
    if kind is dict:
        return {key: map_structure(function, value) for key, value in structure.items()}
    # By name, so that this module imports no framework.
    if kind is np.ndarray or kind is getattr(sys.modules.get("torch"), "Tensor", None):
        return function(structure)
    return tree.map_structure(function, structure)


def discounted_sums(rewards: Any, gamma: float) -> Any:
    """`scipy.signal.lfilter([1], [1, -gamma], rewards, axis=0)`, whose import takes 27 MB."""
    values = np.asarray(rewards)
    if values.ndim != 1 or not values.size or values.dtype.char not in "?bhilBHILefd":
        import scipy.signal

        return scipy.signal.lfilter([1], [1, -gamma], values, axis=0)
    sums, carried, gamma = [], 0.0, float(gamma)
    for reward in values.tolist():
        sums.append(carried + reward)
        # The product with zero carries an infinite reward on as NaN, like the filter.
        carried = 0.0 * reward + gamma * sums[-1]
    return np.array(sums)


def copy_episode(episode: Any) -> Any:
    """`copy.deepcopy(episode)`, except that the copy shares the spaces."""
    spaces = episode.observation_space, episode.action_space
    return copy.deepcopy(episode, {id(space): space for space in spaces})


def all_finite(tensor: Any) -> bool:
    """`tensor.isfinite().all()`. A finite sum proves it in one pass instead of five."""
    return cmath.isfinite(tensor.sum().item()) or bool(tensor.isfinite().all())


def set_training(module: Any, mode: bool) -> None:
    """`torch.nn.Module.train(module, mode)`, which spends its time in `__setattr__`."""
    plain = sys.modules["torch"].nn.Module
    if type(module).__setattr__ is plain.__setattr__:
        module.__dict__["training"] = mode
    else:
        module.training = mode
    for child in module._modules.values():
        if child is None:
            continue
        if type(child).train is plain.train and "train" not in child.__dict__:
            set_training(child, mode)
        else:
            child.train(mode)


def sample_categorical(logits: Any) -> tuple[Any, Any]:
    """`sample` and `log_prob` of `torch.distributions.Categorical`, for a batch of logits."""
    logits = logits - logits.logsumexp(-1, True)
    actions = logits.softmax(-1).multinomial(1, True)
    return actions.squeeze(-1), logits.gather(-1, actions).squeeze(-1)
