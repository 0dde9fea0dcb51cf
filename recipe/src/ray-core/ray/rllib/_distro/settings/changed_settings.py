"""Keeps the old API stack's stored state from undoing the settings of the resumed run."""

from __future__ import annotations

import copy
from typing import Any

import numpy as np
import tree
from ray.rllib._distro.settings import older_checkpoints

_RATES = ("lr", "lr_schedule", "optimization", "_lr_vf")


def keep(algorithm: Any, state: dict[str, Any]) -> dict[str, Any]:
    """A copy of `state` without what the algorithm's own config decides."""
    worker = dict(state.get("worker") or {})
    if not worker.get("policy_states"):
        return state
    older_checkpoints.follow(algorithm, state.get("config"))
    policies = algorithm.env_runner.policy_map
    worker["policy_states"] = {
        name: _for_policy(policies[name], stored) if name in policies else stored
        for name, stored in worker["policy_states"].items()
    }
    _add_n_step(state.get("local_replay_buffer", {}), algorithm.config.get("n_step", 1))
    return {**state, "worker": worker}


def _for_policy(policy: Any, state: dict[str, Any]) -> dict[str, Any]:
    then = state.get("policy_spec", {}).get("config")
    if not then:
        return state
    # Without a config in its state, each runner's policy keeps its own.
    state = {**state, "policy_spec": {**state["policy_spec"], "config": None}}

    def changed(*names: str) -> bool:
        return any(tree.flatten(then.get(n)) != tree.flatten(policy.config.get(n)) for n in names)

    if changed("kl_coeff") and "current_kl_coeff" in state:
        state["current_kl_coeff"] = policy.config["kl_coeff"]
    if changed(*_RATES) and policy.framework == "torch" and state.get("_optimizer_variables"):
        state["_optimizer_variables"] = copy.deepcopy(state["_optimizer_variables"])
        for stored, optimizer in zip(
            state["_optimizer_variables"], policy._optimizers, strict=False
        ):
            for old, own in zip(stored["param_groups"], optimizer.param_groups, strict=False):
                old["lr"] = own["lr"]
    return state


def _add_n_step(buffer_state: dict[str, Any], n_step: int) -> None:
    """Earlier releases stored steps without this column, and a batch needs it in all or none."""
    for stored in buffer_state.get("replay_buffers", {"": buffer_state}).values():
        for item in stored.get("_storage", ()) if n_step != 1 else ():
            for batch in getattr(item, "policy_batches", {"": item}).values():
                batch.setdefault("n_step", np.full(batch.count, n_step, np.float32))
