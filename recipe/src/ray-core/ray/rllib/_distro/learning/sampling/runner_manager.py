"""Manages remote env runners: waits for slow ones, ends hung ones, and raises their errors."""

from __future__ import annotations

import atexit
import functools
import logging
import math
import pickle
import time
import weakref
from collections import defaultdict
from typing import Any

import ray
from ray.rllib._distro.learning.sampling import (
    pulse,
    recorded_rows,
    restarts,
    runner_calls,
    stuck_envs,
)
from ray.rllib._distro.learning.sampling.runner_calls import Failure
from ray.rllib.utils.actor_manager import FaultTolerantActorManager

logger = logging.getLogger(__name__)

# At its default, a timeout counts the time without a step. Any other value is a deadline.
DEFAULTS = {"sample_timeout_s": 60.0, "evaluation_sample_timeout_s": 120.0}
LOOKS_PER_TIMEOUT = 12
# A runner hangs once it has made no step for that many timeouts, and that long.
TIMEOUTS_UNTIL_HUNG, SECONDS_UNTIL_HUNG = 10, 60.0
# Fewer than for a sub-environment, because each restart of a runner takes a minute.
ALIKE_FAILURES = 4
_OLD_STACKS_EVALUATION = "env_runner_sample_and_get_metrics"


class RunnerManager(FaultTolerantActorManager):
    def __init__(self, group: Any, **arguments: Any) -> None:
        super().__init__(**arguments)
        self._group, self._config = weakref.proxy(group), group._remote_config
        self._evaluates = self._config.in_evaluation
        self._setting = "evaluation_" * self._evaluates + "sample_timeout_s"
        self._timeout = getattr(self._config, self._setting)
        self._look_seconds = (self._timeout or math.inf) / LOOKS_PER_TIMEOUT
        self._next_look = self._next_warning = 0.0
        self._sample_calls: set[bytes] = set()
        self._last_steps: dict[int, float] = {}  # When each awaited runner was last seen to step.
        self._failures: dict[int, restarts.Failures] = defaultdict(restarts.Failures)
        self._last_error: BaseException | None = None
        self._to_raise: BaseException | None = None
        stuck_envs.watch()
        if self._config.output:
            self._group = group  # Its last rows would be collected with it.
            atexit.register(self._finish_recordings)

    @property
    def has_only_failed(self) -> bool:
        """Since the last sample."""
        return bool(self._failures)

    def foreach_actor(self, *arguments: Any, **keywords: Any) -> Any:
        return self._unless_final(super().foreach_actor(*arguments, **keywords))

    def fetch_ready_async_reqs(self, **keywords: Any) -> Any:
        return self._unless_final(super().fetch_ready_async_reqs(**keywords))

    def _unless_final(self, results: Any) -> Any:
        """Raises only now, when the base class has noted which calls have ended."""
        error, self._to_raise = self._to_raise, None
        if error is not None:
            raise error
        return results

    def _call_actors(self, func: Any, **keywords: Any) -> Any:
        methods = runner_calls.methods_in(func)
        if "stop" in methods and self._config.output:
            return super()._call_actors(functools.partial(runner_calls.stop, func), **keywords)
        if methods.isdisjoint({"sample", "sample_get_state_and_metrics"}):
            return super()._call_actors(func, **keywords)
        watched = functools.partial(runner_calls.sample, func, self._look_seconds)
        calls = super()._call_actors(watched, **keywords)
        self._sample_calls.update(call.binary() for call in calls)
        return calls

    def _fetch_result(self, *, remote_actor_ids: Any, remote_calls: Any, **keywords: Any) -> Any:
        pairs = zip(remote_calls, remote_actor_ids, strict=False)
        sampling = {call: runner for call, runner in pairs if call.binary() in self._sample_calls}
        in_service = set(self.healthy_actor_ids())
        if sampling and self._timeout:
            if keywords["timeout_seconds"] == self._timeout:
                self._wait(sampling, for_all=True)
                keywords["timeout_seconds"] = 0
                self._sample_calls -= {call.binary() for call in sampling}  # The late ones too.
            elif _OLD_STACKS_EVALUATION in keywords["tags"]:
                if self._config.evaluation_duration != "auto":
                    self._wait(sampling, for_all=False)
            elif not keywords["timeout_seconds"] and time.monotonic() > self._next_look:
                self._look(sampling)
        ready, results = super()._fetch_result(
            remote_actor_ids=remote_actor_ids, remote_calls=remote_calls, **keywords
        )
        for call, result in zip(ready, results, strict=True):
            if isinstance(result.get(), Failure):
                self._to_raise = result.get().error()
            if call in sampling:
                self._sample_calls.discard(call.binary())
                self._note(result, in_service)
        return ready, results

    def _wait(self, calls: dict[Any, int], for_all: bool) -> None:
        is_default = self._timeout == DEFAULTS[self._setting]
        deadline, needed = time.monotonic() + self._timeout, len(calls) if for_all else 1
        self._start_clocks(calls)
        while True:
            left = deadline - time.monotonic()
            seconds = min(left, self._look_seconds) if left > 0 else self._look_seconds
            ready, _ = ray.wait(list(calls), num_returns=needed, timeout=seconds)
            if len(ready) == needed:
                return
            one_steps = self._look(calls)
            if time.monotonic() < deadline or (is_default and one_steps):
                continue
            if ready or self._evaluates:
                return
            if one_steps:
                self._warn(
                    f"No env runner has delivered within sample_timeout_s={self._timeout:g}. "
                    "RLlib waits for the first, as it has nothing else to train on. Leave that "
                    "setting at its default to wait for all that are making steps."
                )

    def _start_clocks(self, calls: dict[Any, int]) -> None:
        for runner in calls.values():
            self._last_steps.setdefault(runner, time.monotonic())

    def _look(self, calls: dict[Any, int]) -> bool:
        """Whether a runner that has yet to deliver is making steps. Ends those that hang."""
        self._start_clocks(calls)
        now = time.monotonic()
        self._next_look = now + self._look_seconds
        ready, _ = ray.wait(list(calls), num_returns=len(calls), timeout=0)
        silences = {}
        for runner in set(calls.values()) - {calls[call] for call in ready}:
            if pulse.take(self._actors[runner], "beat"):
                self._last_steps[runner] = now
            silences[runner] = now - self._last_steps[runner]
        limit = max(TIMEOUTS_UNTIL_HUNG * self._timeout, SECONDS_UNTIL_HUNG)
        silent = [runner for runner, seconds in silences.items() if seconds >= self._timeout]
        if hung := [runner for runner in silent if silences[runner] >= limit + self._rest(runner)]:
            self._end(hung, limit)
        elif silent:
            self._warn(
                f"The env runners {silent} have made no step for {self._timeout:g} s. "
                f"After {limit:g} s they will count as hung."
            )
        return len(silent) < len(silences)

    def _rest(self, runner: int) -> float:
        """A runner that has failed sleeps before it restarts."""
        has_failed = pulse.read(self._actors[runner], "failure")
        return self._config.delay_between_env_runner_restarts_s if has_failed else 0

    def _end(self, hung: list[int], seconds: float) -> None:
        message = (
            f"The environment hangs: the env runners {hung} made no step for {seconds:g} s, and "
            f"were ended. If a step or a reset may take that long, raise {self._setting}, or set "
            "it to None."
        )
        for runner in hung:  # Or else `stop()` would wait for it too.
            ray.kill(self._actors[runner], no_restart=False)
            del self._last_steps[runner]
        if self._evaluates or set(self.healthy_actor_ids()) - set(hung):
            logger.warning(message)
            return
        for runner in hung:
            self.set_actor_state(runner, healthy=False)
        raise TimeoutError(message)

    def _warn(self, message: str) -> None:
        if time.monotonic() > self._next_warning:
            self._next_warning = time.monotonic() + stuck_envs.SECONDS
            logger.warning(message)

    def _note(self, result: Any, in_service: set[int]) -> None:
        """The end of a call that sampled."""
        self._last_steps.pop(result.actor_id, None)
        if result.ok:
            self._failures.clear()
        # RLlib skips a failed evaluation, and has a limit of its own for that.
        elif result.actor_id in in_service and not self._evaluates:
            in_service.remove(result.actor_id)  # Its queued calls fail too.
            self._count_failure(result.actor_id, result.get())

    def _count_failure(self, runner: int, death: BaseException) -> None:
        last_words = pulse.take(self._actors[runner], "failure")
        failure = pickle.loads(last_words) if last_words else None
        error = failure.error() if failure else death
        if failure or self._last_error is None:
            self._last_error = error
        failures = self._failures[runner]
        failures.add(failure.steps if failure else None)
        limit = self._config.num_consecutive_env_runner_failures_tolerance
        is_hopeless = failures.alike >= ALIKE_FAILURES or failures.total > max(limit, 1)
        if is_hopeless and self._failures.keys() >= set(self.healthy_actor_ids()):
            self._to_raise = restarts.given_up(error, failures)
            self._failures.clear()

    def wait_for_a_restart(self) -> None:
        """While no runner is healthy. Raises their last error if none will come back."""
        deadline = time.monotonic() + self._config.env_runner_restore_timeout_s
        while time.monotonic() < deadline:
            answers = self.foreach_actor("ping", healthy_only=False, timeout_seconds=5)
            if any(answer.ok for answer in answers):
                return
            dead = [a.get() for a in answers if isinstance(a.get(), ray.exceptions.ActorDiedError)]
            if len(dead) == self.num_actors():
                if self._last_error is None:
                    raise dead[0]
                raise self._last_error from dead[0]
            self._warn("No env runner is left. RLlib waits for one to restart.")
            time.sleep(0.2)
        raise TimeoutError(
            "No env runner came back within env_runner_restore_timeout_s."
        ) from self._last_error

    def clear(self) -> None:
        """The group logs what its runners' `stop` raises, but lets an error from here through."""
        try:
            if self._config.output:
                atexit.unregister(self._finish_recordings)
                self._finish_recordings()
        finally:
            super().clear()

    def _finish_recordings(self) -> None:
        try:
            recorded_rows.write_the_rest(getattr(self._group, "_local_env_runner", None))
        finally:
            if self.num_actors() and ray.is_initialized():
                self.foreach_actor(runner_calls.finish_recording)
