"""Refuses what is not finite in the new API stack's pipelines of connectors.

A user's connector may clean it, and a user's module may read a mask of -inf.
"""

from __future__ import annotations

import copy
import functools
import traceback
from collections.abc import Callable
from typing import Any

from ray.rllib._distro import own_code
from ray.rllib._distro.learning.sampling import finite
from ray.rllib._distro.learning.sampling.finite import surely


def checked(call: Callable[..., Any]) -> Callable[..., Any]:
    """Decorates `ray.rllib.connectors.connector_pipeline_v2.ConnectorPipelineV2.__call__`."""

    @functools.wraps(call)
    def checked_call(pipeline: Any, **given: Any) -> Any:
        kind = _kind(pipeline.__class__)
        if kind == "EnvToModulePipeline" and not _surely_finite(given["episodes"]):
            return _carefully(call, pipeline, given)
        batch = call(pipeline, **given)
        if kind == "LearnerConnectorPipeline":
            _check_train_batch(batch, given["rl_module"])
        return batch

    return checked_call


@functools.cache
def _kind(pipeline_class: type) -> str:
    return next(base.__name__ for base in pipeline_class.__mro__ if own_code.is_rllibs(base))


def _surely_finite(episodes: Any) -> bool:
    for episode in episodes or ():
        if hasattr(episode, "agent_episodes"):
            if not _surely_finite(episode.agent_episodes.values()):
                return False
        elif not (surely(_last(episode.observations)) and surely(_last(episode.rewards))):
            return False
    return True


def _last(buffer: Any) -> Any:
    if type(buffer.data) is list:  # Several times quicker than `get`.
        return buffer.data[-1] if buffer.data else None
    return buffer.get(-1) if len(buffer) else None


def _agents(episodes: Any) -> list[Any]:
    return [one for e in episodes for one in getattr(e, "agent_episodes", {0: e}).values()]


def _is_users(module: Any, module_id: Any) -> bool:
    part = getattr(module, "_rl_modules", {}).get(module_id, module)
    part = part.unwrapped() if hasattr(part, "unwrapped") else part  # Of several learners.
    catalog = getattr(part, "catalog", None) or part
    return not all(own_code.is_rllibs(type(it)) for it in (module, part, catalog))


def _error(what: str, episodes: Any, module: Any = None) -> Exception | None:
    """For the last step. Without a module, a mask is an error too."""
    for episode in _agents(episodes):
        masks = what == "observation" and module is not None
        masks = masks and _is_users(module, episode.module_id)
        actions = finite.count_of(episode.action_space) if masks else None
        if flaw := finite.flaw(what, _last(getattr(episode, f"{what}s")), actions):
            agent = "" if episode.agent_id is None else f" of agent {episode.agent_id!r}"
            return flaw.error(f"{agent} at step {episode.t} of an episode")
    return None


def _by_module(batch: Any) -> Any:
    """One agent's batch for acting holds its columns directly."""
    batch = getattr(batch, "policy_batches", batch)
    return [(None, batch)] if "obs" in batch else batch.items()


def _flaw(batch: Any, module: Any) -> tuple[finite.Flaw, Any] | None:
    for name, columns in _by_module(batch):
        if not (isinstance(columns, dict) and finite.flaw_in_batch(columns, masks=False)):
            continue
        if flaw := finite.flaw_in_batch(columns, masks=_is_users(module, name)):
            return flaw, name
    return None


def _check_train_batch(batch: Any, module: Any) -> None:
    """Recorded data arrives here without having passed an env runner."""
    if found := _flaw(batch, module):
        raise found[0].error(f" in a train batch of {found[1]!r}")


def _learner_may_clean() -> bool:
    """A pipeline does not know its config, but the env runner that calls it does."""
    callers = (frame.f_locals.get("self") for frame, _ in traceback.walk_stack(None))
    runner = next((caller for caller in callers if hasattr(caller, "_try_env_step")), None)
    return runner is not None and runner.config._learner_connector is not None


def _guard_filter(*, batch: Any, episodes: Any, **_: Any) -> Any:
    if error := _error("observation", episodes):
        raise error
    return batch


def _carefully(call: Callable[..., Any], pipeline: Any, given: dict[str, Any]) -> Any:
    from ray.rllib.connectors.env_to_module import MeanStdFilter

    episodes, module = given["episodes"], given["rl_module"]
    raw = _error("observation", episodes, module)
    if raw and all(own_code.is_rllibs(type(piece)) for piece in pipeline.connectors):
        raise raw
    guarded = copy.copy(pipeline)
    guarded.connectors = []
    for piece in pipeline.connectors:
        guarded.connectors += [_guard_filter] * isinstance(piece, MeanStdFilter) + [piece]
    batch = call(guarded, **given)
    if (error := _error("reward", episodes)) and not _learner_may_clean():
        raise error
    if found := _flaw(batch, module):
        raise _error("observation", episodes, module) or found[0].error(" that the module gets")
    return batch
