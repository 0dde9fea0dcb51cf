"""Tells an environment that fails now and then from one whose restarts yield nothing."""

from __future__ import annotations

import time
from dataclasses import dataclass
from typing import Any

from ray.rllib._distro.learning.sampling import final_errors, pulse

# The pauses between 100 restarts add up to 25 s, in which a simulator may come back.
PAUSE_SECONDS = 0.005


@dataclass
class Failures:
    """Those since the last sample. Chance hardly ever strikes after the same number of steps."""

    total: int = 0
    alike: int = 0
    steps: int | None = None

    def add(self, steps: int | None) -> None:
        self.total += 1
        self.alike = self.alike + 1 if steps == self.steps else 1
        self.steps = steps


def given_up(error: BaseException, failures: Failures) -> BaseException:
    error.add_note(
        f"RLlib gave up, because sampling failed {failures.total} times in a row, and restarting "
        "yielded nothing. This was the last error."
    )
    error.__suppress_context__ = True  # It would list every earlier attempt.
    return final_errors.marked(error)


class SubEnvs:
    """The restarts that `restart_failed_sub_environments` makes inside one env runner."""

    def __init__(self) -> None:
        self._failures, self._steps = Failures(), pulse.steps
        self._yield: object = None

    def failed(self, error: BaseException, config: Any, yield_so_far: object) -> None:
        """`yield_so_far` is any value that changes when the runner has gained data."""
        if yield_so_far != self._yield:
            self._failures, self._yield = Failures(), yield_so_far
        failures, limit = self._failures, config.num_consecutive_env_runner_failures_tolerance
        failures.add(pulse.steps - self._steps)
        self._steps = pulse.steps
        if failures.alike > max(limit, 1) or failures.total > 10 * max(limit, 1):
            self._failures = Failures()
            raise given_up(error, failures)
        time.sleep(PAUSE_SECONDS * min(failures.alike - 1, 100))


def sub_env_failed(runner: Any, error: BaseException) -> None:
    """On the new API stack."""
    if runner.config.restart_failed_sub_environments:
        sub_envs = vars(runner).setdefault("_sub_env_restarts", SubEnvs())
        sub_envs.failed(error, runner.config, getattr(runner, "_time_after_sampling", None))
