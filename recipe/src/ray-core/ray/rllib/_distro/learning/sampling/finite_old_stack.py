"""Refuses what is not finite in the old API stack's connectors, and in its recorded data."""

from __future__ import annotations

import copy
import functools
from typing import Any

from ray.rllib._distro import own_code
from ray.rllib._distro.learning.sampling import finite


def checked(pipeline_class: Any) -> Any:
    """Decorates `ray.rllib.connectors.agent.pipeline.AgentConnectorPipeline`."""
    build, call = pipeline_class.__init__, pipeline_class.__call__

    @functools.wraps(build)
    def checked_build(self: Any, ctx: Any, connectors: Any) -> None:
        build(self, ctx, connectors)
        masks = _reads_masks(ctx.config or {})
        self._masked_actions = finite.count_of(ctx.action_space) if masks else None

    @functools.wraps(call)
    def checked_call(self: Any, acd_list: Any) -> Any:
        for item in acd_list:
            data = item.data
            if not (finite.surely(data.get("new_obs")) and finite.surely(data.get("rewards"))):
                return _carefully(call, self, acd_list)
        return call(self, acd_list)

    pipeline_class.__init__, pipeline_class.__call__ = checked_build, checked_call
    return pipeline_class


def _reads_masks(config: Any) -> bool:
    return bool((config.get("model") or {}).get("custom_model"))


def _check(items: Any, what: str, masked_actions: int | None = None) -> None:
    for item in items:
        data = getattr(item.data, "raw_dict", item.data)
        value = data.get("rewards" if what == "reward" else "new_obs")
        if flaw := finite.flaw(what, value, masked_actions):
            step = data.get("t", -1) + 1
            raise flaw.error(f" of agent {item.agent_id!r} at step {step} of an episode")


def _carefully(call: Any, pipeline: Any, items: Any) -> Any:
    """One connector at a time: a user's may clean a value, and `clip_rewards` an infinite one."""
    pieces, single = pipeline.connectors, copy.copy(pipeline)
    is_plain = all(own_code.is_rllibs(type(piece)) for piece in pieces)
    if is_plain:
        _check(items, "observation", pipeline._masked_actions)
    for piece in pieces:
        if hasattr(piece, "filter"):
            _check(items, "observation")
        single.connectors = [piece]
        items = call(single, items)
    _check(items, "reward")
    for item in [] if is_plain else items:
        seen = {"obs": getattr(item.data, "raw_dict", item.data).get("new_obs")}
        if finite.flaw_in_batch(seen, masks=pipeline._masked_actions is not None):
            _check([item], "observation")
    return items


def check_recorded(worker: Any, batch: Any) -> None:
    if worker.config.input_ == "sampler":
        return
    for name, columns in getattr(batch, "policy_batches", {"default_policy": batch}).items():
        policy = worker.policy_map.get(name) or worker
        if flaw := finite.flaw_in_batch(columns, _reads_masks(policy.config)):
            raise flaw.error(f" in the recorded data of {name!r}")
