"""The old API stack's loop over environments, with a pulse and a limit on restarts."""

from __future__ import annotations

import sys
from typing import Any

from ray.rllib._distro.learning.sampling import pulse, restarts
from ray.rllib.evaluation.env_runner_v2 import EnvRunnerV2
from ray.rllib.evaluation.metrics import RolloutMetrics
from ray.rllib.utils.annotations import OldAPIStack


@OldAPIStack
class WatchedEnvRunner(EnvRunnerV2):
    def __init__(self, **arguments: Any) -> None:
        super().__init__(**arguments)
        self._restarts, self._gains = restarts.SubEnvs(), 0
        # Several loops retry for ever, and each makes a new environment in every round.
        maker: Any = getattr(self._base_env, "vector_env", self._base_env)
        if getattr(maker, "restart_failed_sub_environments", False) and hasattr(maker, "envs"):
            self._make_env, maker.make_env = maker.make_env, self._remake_env

    def step(self) -> Any:
        outputs = super().step()
        for output in outputs:
            self._gains += not (isinstance(output, RolloutMetrics) and output.episode_faulty)
        pulse.step()
        return outputs

    def _remake_env(self, index: int) -> Any:
        # With several agents, the error of a reset has become the observation.
        states = getattr(self._base_env, "env_states", None)
        error = sys.exception() or (states and states[index].last_obs)
        if isinstance(error, Exception):
            self._restarts.failed(error, self._worker.config, self._gains)
        return self._make_env(index)
