"""`forward_exploration` of PPO's default dense network, bit for bit, in half the time.

For one observation, switching its 13 modules to `eval` and back and calling through them
costs more than the arithmetic. No layer that is known here depends on that mode.
"""

from __future__ import annotations

import functools
import sys
from typing import Any

MODULE = "ray.rllib.algorithms.ppo.torch.default_ppo_torch_rl_module"
METHODS = ("forward", "_forward", "_forward_exploration", "train", "eval")
REPLACEMENTS = (*METHODS, "_compiled_call_impl")


class Unusual(Exception):
    pass


@functools.cache
def _known() -> dict[type, str]:
    """The classes, unless a program has replaced a method of theirs."""
    from ray.rllib.core.models.torch import encoder, heads, primitives

    nn = sys.modules["torch"].nn
    kinds = {
        sys.modules[MODULE].DefaultPPOTorchRLModule: "module",
        encoder.TorchActorCriticEncoder: "actor and critic",
        encoder.TorchMLPEncoder: "encoder",
        heads.TorchMLPHead: "head",
        primitives.TorchMLP: "network",
        nn.Sequential: "layers",
        nn.Linear: "linear",
        nn.Tanh: "tanh",
        nn.ReLU: "relu",
    }
    methods = [getattr(kind, name) for kind in kinds for name in METHODS if hasattr(kind, name)]
    homes = [getattr(method, "__globals__", {}).get("__name__", "") for method in methods]
    return kinds if all(home.startswith(("torch.nn.", "ray.rllib.")) for home in homes) else {}


def _through(torch: Any, part: Any, x: Any) -> Any:
    role = _known().get(type(part))
    if role is None:
        raise Unusual
    own = part.__dict__
    watched = own["_forward_hooks"] or own["_forward_pre_hooks"]
    if watched or not own.keys().isdisjoint(REPLACEMENTS):
        raise Unusual
    inner = own["_modules"]
    if role == "linear":
        if (parameters := own["_parameters"]).keys() != {"weight", "bias"}:
            raise Unusual
        return torch.nn.functional.linear(x, parameters["weight"], parameters["bias"])
    if role in ("tanh", "relu"):
        return x.tanh() if role == "tanh" else x.relu()
    if role == "layers":
        for layer in inner.values():
            x = _through(torch, layer, x)
        return x
    if role == "network":
        return _through(torch, inner["mlp"], x)
    if role == "module":
        return _through(torch, inner["pi"], _through(torch, inner["encoder"], x))
    if role == "actor and critic":
        if "critic_encoder" in inner:
            raise Unusual
        return _through(torch, inner["encoder" if part.config.shared else "actor_encoder"], x)
    if role == "encoder":
        return _through(torch, inner["net"], x["obs"])
    x = _through(torch, inner["net"], x)
    if not part.clip_log_std:
        return x
    (means, log_stds), limit = x.chunk(2, -1), part.log_std_clip_param_const
    return torch.cat((means, log_stds.clamp(-limit, limit)), -1)


def explored(module: Any, batch: Any) -> dict[str, Any] | None:
    """None for a network that is changed, watched or compiled: it goes the general way."""
    torch = sys.modules["torch"]
    if torch.compiler.is_compiling() or type(module).__module__ != MODULE:
        return None
    everywhere = torch.nn.modules.module
    if everywhere._global_forward_hooks or everywhere._global_forward_pre_hooks:
        return None
    if getattr(batch.get("obs"), "dtype", None) is not torch.float32:
        return None
    try:
        with torch.no_grad():
            return {"action_dist_inputs": _through(torch, module, batch)}
    except Unusual:
        return None
