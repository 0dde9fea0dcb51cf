"""Gives a module that was just added the same weights everywhere, stored ones if it names any."""

from __future__ import annotations

import os
from typing import Any

from ray.rllib._distro.checkpoints import resuming
from ray.rllib._distro.settings import translation


def load(algorithm: Any, module_id: str, spec: Any, has_learner: bool) -> None:
    translation.settle(algorithm.config, type(algorithm))  # It may have `config_overrides` now.
    path = spec.load_state_path and os.fspath(spec.load_state_path)
    groups = list(filter(None, (algorithm.env_runner_group, algorithm.eval_env_runner_group)))
    if has_learner:
        # The runners have passed over RLlib's own sync, as its weights did not count as newer.
        with resuming.newer_weights(algorithm):
            if path:
                component = f"learner/rl_module/{module_id}"
                algorithm.learner_group.restore_from_path(path, component=component)
        for group in groups:
            group.sync_weights(
                from_worker_or_learner_group=algorithm.learner_group, inference_only=True
            )
    elif path:
        module = spec.build()
        module.restore_from_path(path)
        state = {module_id: module.get_state()}
        for group in groups:
            group.foreach_env_runner(lambda runner: runner.module.set_state(state))
