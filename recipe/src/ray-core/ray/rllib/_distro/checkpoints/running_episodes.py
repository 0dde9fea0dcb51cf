"""Restores an env runner of the old API stack that is in the middle of episodes."""

from __future__ import annotations

import functools
from typing import Any

# Where a policy's connectors keep each env's last action and its earlier steps.
_BY_ENV = {"StateBufferConnector": "_states", "ViewRequirementAgentConnector": "agent_collectors"}


def _pipelines(worker: Any) -> dict[str, Any]:
    return {name: it.agent_connectors for name, it in worker.policy_map.cache.items()}


def kept(worker_class: Any) -> Any:
    """The envs are not restored, so what belongs to their episodes must stay as it is."""
    restore = worker_class.set_state

    @functools.wraps(restore)
    def set_state(self: Any, state: Any) -> None:
        before = _pipelines(self)
        restore(self, state)
        for policy, pipeline in _pipelines(self).items():
            if pipeline and before.get(policy):
                for kind, name in _BY_ENV.items():
                    for old, new in zip(before[policy][kind], pipeline[kind], strict=False):
                        getattr(new, name).update(getattr(old, name))

    worker_class.set_state = set_state
    return worker_class
