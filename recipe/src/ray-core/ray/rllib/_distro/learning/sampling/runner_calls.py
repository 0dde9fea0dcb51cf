"""Runs a driver's call in a remote env runner, so that its error is not lost in a restart."""

from __future__ import annotations

import contextlib
import pickle
import traceback
from dataclasses import dataclass
from typing import Any

from ray.exceptions import RayError, RayTaskError
from ray.rllib._distro.learning.sampling import final_errors, pulse, recorded_rows, stuck_envs


@dataclass(frozen=True)
class Failure:
    """Holds the error as bytes, because some classes of error cannot be unpickled."""

    packed: bytes
    steps: int

    @classmethod
    def of(cls, error: BaseException) -> Failure:
        if type(error) is RuntimeError and not error.args and error.__cause__:
            error = error.__cause__  # RLlib wraps the error of a step in an empty one.
        text = "".join(traceback.format_exception(error))
        while isinstance(error, RayTaskError):  # From a task of Ray Data.
            error = error.cause
        return cls(RayTaskError("sample", text, error).to_bytes(), pulse.steps)

    def error(self) -> BaseException:
        """Of the original class, with the runner's traceback in its message."""
        error: BaseException = RayError.from_bytes(self.packed)
        return error.as_instanceof_cause() if isinstance(error, RayTaskError) else error


def methods_in(func: Any) -> set[str]:
    """RLlib asks for a runner's method by its name, or with a small function that calls it."""
    if isinstance(func, str):
        return {func}
    return set(func.__code__.co_names) if hasattr(func, "__code__") else set()


def _call(func: Any, runner: Any, arguments: dict[str, Any]) -> Any:
    if isinstance(func, str):
        return getattr(runner, func)(**arguments)
    return func(runner, **arguments)


def stop(func: Any, runner: Any, /, **arguments: Any) -> Any:
    return finish_recording(runner) or _call(func, runner, arguments)


def sample(func: Any, beat_seconds: float, runner: Any, /, **arguments: Any) -> Any:
    """Returns a Failure where no restart would help. Any other error restarts the runner."""
    if failure := vars(runner).get("_final_failure"):
        return failure  # It stopped in the middle of a step, and more calls were queued.
    stuck_envs.watch()
    pulse.beat_every(beat_seconds)
    try:
        return _call(func, runner, arguments)
    except Exception as error:
        failure = Failure.of(error)
        if recorded_rows.is_failed_write(runner, error):
            return failure
        if final_errors.is_marked(error):
            runner._final_failure = failure
            return failure
        if unwritten := finish_recording(runner):
            return unwritten
        with contextlib.suppress(RayError):  # The first error matters more.
            pulse.publish("failure", pickle.dumps(failure))
        raise


def finish_recording(runner: Any) -> Failure | None:
    try:
        recorded_rows.write_the_rest(runner)
    except Exception as error:
        return Failure.of(error)
    return None
