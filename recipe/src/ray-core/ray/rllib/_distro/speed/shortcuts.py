"""Quicker ways through what RLlib does at every step.

Except for `lstm`, each gives, bit for bit, the result of the general code that its docstring names.
"""

from __future__ import annotations

import cmath
import copy
import math
import sys
from collections.abc import Callable
from typing import Any

import numpy as np
import tree
from ray.rllib._distro import own_code


def map_structure(function: Callable[[Any], Any], structure: Any) -> Any:
    """`tree.map_structure`"""
    kind = type(structure)
    if kind is dict:
        return {key: map_structure(function, value) for key, value in structure.items()}
    if kind is list:
        return [map_structure(function, value) for value in structure]
    if kind is float:
        return function(structure)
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


def sample_gaussian(logits: Any) -> tuple[Any, Any]:
    """`sample` and `logp` of `TorchDiagGaussian`. NumPy does what rounds the same in both."""
    torch = sys.modules["torch"]
    values, width = logits.detach().numpy(), logits.shape[-1] // 2
    std = torch.from_numpy(values[..., width:]).exp()
    mean, spread = values[..., :width], std.numpy()
    with np.errstate(all="ignore"):
        if math.isnan(np.add.reduce(spread, None)):
            torch.normal(std, std)  # For its error.
        actions = torch.randn_like(std.contiguous()).numpy() * spread + mean
        offset = actions - mean
        logp = -(offset * offset) / (2 * (spread * spread)) - std.log().numpy()
    logp -= math.log(math.sqrt(2 * math.pi))
    return torch.from_numpy(actions), torch.from_numpy(logp).sum(-1)


def sampled(kind: type, batch: dict[str, Any]) -> bool:
    """`GetActions` while exploring, for the two common distributions."""
    known = sys.modules["ray.rllib.core.distribution.torch.torch_distribution"]
    logits = batch["action_dist_inputs"]
    if kind is known.TorchCategorical and logits.ndim == 2:
        batch["actions"], logp = sample_categorical(logits)
    elif kind is known.TorchDiagGaussian and logits.is_cpu and logits.element_size() == 4:
        batch["actions"], logp = sample_gaussian(logits)
    else:
        return False
    batch.setdefault("action_logp", logp)
    return True


def average_in_place(main: dict[str, Any], target: Any, tau: float) -> bool:
    """`update_target_network`, for a network of nothing but floating-point parameters."""
    own = dict(target.named_parameters())
    if own.keys() != main.keys() or not all(it.is_floating_point() for it in own.values()):
        return False
    for name, parameter in own.items():
        parameter.detach().mul_(1 - tau).add_(tau * main[name])
    return True


def copy_to_only_runner(runners: Any, learners: Any, modules: Any) -> bool:
    """`EnvRunnerGroup.sync_weights` within one process, without the way through NumPy."""
    runner, learner = runners.local_env_runner, getattr(learners, "_learner", None)
    if learner is None or modules != {"default_policy"} or runners.num_remote_workers():
        return False
    if type(runner).__module__ != "ray.rllib.env.single_agent_env_runner":
        return False
    source, target = learner.module["default_policy"], runner.module
    # Anyone else's may do more than copy, in `get_state` or `set_state`.
    if not all(own_code.is_rllibs(type(part)) for part in (learner, source, target)):
        return False
    if 0 < learner._weights_seq_no <= runner._weights_seq_no:
        return False
    if vars(runner).get("_paired", [()])[0] != (source, target):
        theirs, ours = (it.state_dict(keep_vars=True) for it in (source, target))
        unsent = source.get_non_inference_attributes()
        sent = [key for key in ours if not any(key.startswith(name) for name in unsent)]
        plain = sent and all(key in theirs and hasattr(ours[key], "grad") for key in sent)
        runner._paired = (source, target), plain and [(ours[key], theirs[key]) for key in sent]
    if not runner._paired[1]:
        return False
    with sys.modules["torch"].no_grad():
        for ours, theirs in runner._paired[1]:
            ours.copy_(theirs)
    runner._weights_seq_no = learner._weights_seq_no or runner._weights_seq_no
    return True


def lstm(layer: Any, inputs: Any, state: tuple[Any, Any]) -> Any:
    """`layer(inputs, state)`. For one step, oneDNN would repack all the weights.

    This one rounds differently, in the last bit.
    """
    torch = sys.modules["torch"]
    acting = inputs.is_cpu and not layer.training and not torch.jit.is_tracing()
    if not (acting and layer.batch_first and inputs.shape[1] == layer.num_layers == 1):
        return layer(inputs, state)
    if torch.compiler.is_compiling() or layer._forward_hooks or layer._forward_pre_hooks:
        return layer(inputs, state)
    h, c = torch.lstm_cell(inputs[:, 0], (state[0][0], state[1][0]), *layer.all_weights[0])
    return h.unsqueeze(1), (h.unsqueeze(0), c.unsqueeze(0))
