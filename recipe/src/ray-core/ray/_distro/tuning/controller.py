"""Saves an RLlib trial now and then, and when a signal stops it, whatever the user asked for."""

from __future__ import annotations

import contextlib
import logging
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from ray._distro.tuning import files, trials
from ray._distro.tuning.durable_controller import DurableController
from ray._distro.tuning.journal import latest_of
from ray._distro.tuning.sigterm import DelayedSigterm
from ray.tune.execution.tune_controller import TuneController
from ray.tune.experiment import Trial

logger = logging.getLogger(__name__)

# Within these bounds, saves lie a hundred times as far apart as one takes, to spare a slow card.
_SHORTEST_SECONDS, _LONGEST_SECONDS = 10, 300


def now() -> float:
    return time.monotonic()


def create(**settings: Any) -> Any:
    is_local = files.is_local(settings["storage"].storage_filesystem)
    return (Controller if is_local else TuneController)(**settings)


def saving_when_stopped(
    controller: Any, interrupted: threading.Event
) -> contextlib.AbstractContextManager[None]:
    """Goes round Tune's loop. `interrupted` is set by the first Ctrl-C."""
    if isinstance(controller, Controller):
        return controller.saving_when_stopped(interrupted)
    return contextlib.nullcontext()


@dataclass
class _Progress:
    """Of an RLlib trial that has an actor."""

    saved_at: float
    iteration_began: float
    period: float = _SHORTEST_SECONDS
    is_saved: bool = True
    has_warned: bool = False

    def is_due(self) -> bool:
        """Counts the next iteration too, which cannot be interrupted for a save."""
        return (now() - self.saved_at) + (now() - self.iteration_began) >= self.period

    def mark_saved(self) -> None:
        self.saved_at, self.is_saved = now(), True


@dataclass
class _Stop:
    interrupted: threading.Event = field(default_factory=threading.Event)
    sigterm: DelayedSigterm | None = None
    # What waits for the end of the program, and happens if the user's handler lets it go on.
    held: list[tuple[Trial, Callable[[], None]]] = field(default_factory=list)

    def is_asked_for(self) -> bool:
        return self.interrupted.is_set() or bool(self.sigterm and self.sigterm.is_waiting)


class Controller(DurableController):
    def __init__(self, **settings: Any) -> None:
        self._progress: dict[Trial, _Progress] = {}
        self._stopping = _Stop()
        super().__init__(**settings)

    # Resume points

    def _schedule_trial_train(self, trial: Trial) -> None:
        if not self._is_rllib(trial):
            super()._schedule_trial_train(trial)
            return
        if self._stopping.sigterm:
            self._stopping.sigterm.install()
        progress = self._progress.setdefault(trial, _Progress(now(), now()))
        if not progress.is_saved and (self._stopping.is_asked_for() or progress.is_due()):
            self._save_resume_point(trial, progress)
        elif self._stopping.is_asked_for():
            self._stopping.held.append((trial, partial(self._schedule_trial_train, trial)))
        else:
            progress.iteration_began = now()
            super()._schedule_trial_train(trial)

    def _process_trial_result(self, trial: Trial, result: dict[str, Any]) -> Any:
        if trial in self._progress:
            self._progress[trial].is_saved = False
        return super()._process_trial_result(trial, result)

    def _process_trial_save(self, trial: Trial, checkpoint_value: Any) -> None:
        super()._process_trial_save(trial, checkpoint_value)
        if trial in self._progress:
            self._progress[trial].mark_saved()

    def _save_resume_point(self, trial: Trial, progress: _Progress) -> None:
        # So that no more than two are ever on the disk.
        if self._spent_resume_points(trial):
            self._mark_trial_to_checkpoint(trial)
            self.checkpoint(force=True)
        began, folder = now(), trials.next_resume_point(trial)
        self._announce(trial, folder.name)
        follows, result = latest_of(trial), dict(trial.last_result)

        def go_on(trial: Trial, problem: str | None) -> None:
            if not problem:
                trials.add_checkpoint(trial, folder, result)
                self._note_new_checkpoint(trial, follows)
                self._mark_trial_to_checkpoint(trial)
            elif not progress.has_warned or self._stopping.is_asked_for():
                # Nobody asked for this save, and on stock Ray such a trial runs to its end.
                logger.error(f"{trial} could not be saved, so it cannot resume here: {problem}")
                progress.has_warned = True
            progress.period = min(max(100 * (now() - began), _SHORTEST_SECONDS), _LONGEST_SECONDS)
            progress.mark_saved()
            self._schedule_trial_train(trial)

        self._schedule_trial_task(
            trial,
            "__ray_call__",
            args=(_save_in_the_actor, folder),
            on_result=go_on,
            on_error=self._trial_task_failure,
        )

    def _schedule_trial_stop(self, trial: Trial, exception: Exception | None = None) -> None:
        self._progress.pop(trial, None)
        super()._schedule_trial_stop(trial, exception)

    def stop_trial(self, trial: Trial) -> None:
        if not trial.is_finished():
            trials.drop_resume_point(trial)
        super().stop_trial(trial)

    def _stop_experiment_if_needed(self) -> None:
        running = list(self._progress)
        super()._stop_experiment_if_needed()
        for trial in running:
            if trial.status == Trial.TERMINATED:
                trials.drop_resume_point(trial)

    # Signals

    @contextlib.contextmanager
    def saving_when_stopped(self, interrupted: threading.Event) -> Iterator[None]:
        # After Ctrl-C, Tune says that SIGTERM skips the save.
        sigterm = DelayedSigterm(wanted=lambda: bool(self._progress) and not interrupted.is_set())
        self._stopping = _Stop(interrupted, sigterm)
        with sigterm.handing_back():
            yield
            self._save_everything()

    def step(self) -> None:
        super().step()
        if self._stopping.sigterm and self._stopping.sigterm.is_waiting:
            self._save_everything()
            self._stopping.sigterm.deliver()
        if not self._stopping.is_asked_for():
            while self._stopping.held:
                trial, action = self._stopping.held.pop(0)
                if trial in self._progress:
                    action()

    def _save_everything(self) -> None:
        def unsaved() -> list[Trial]:
            held = [trial for trial, _ in self._stopping.held]
            return [t for t, it in self._progress.items() if not it.is_saved and t not in held]

        if unsaved():
            logger.warning(f"Saving {unsaved()} at the end of the iteration, to resume from there.")
        while unsaved() and self._actor_manager.num_actor_tasks:
            self._actor_manager.next(timeout=0.1)
        self.checkpoint(force=True)

    def _trial_task_failure(self, trial: Trial, exception: Exception) -> None:
        fail = partial(super()._trial_task_failure, trial, exception)
        # The signal may have ended its processes too, and Tuner.restore leaves out a failed trial.
        if trial in self._progress and self._stopping.is_asked_for():
            logger.error(f"{trial} failed while the run was being stopped: {exception}")
            self._stopping.held.append((trial, fail))
        else:
            fail()


def _save_in_the_actor(algorithm: Any, folder: Path) -> str | None:
    """Returns what went wrong. Without its storage, a trainable neither numbers nor copies it."""
    storage, algorithm._storage = algorithm._storage, None
    try:
        storage._check_validation_file()
        with files.new_folder(storage.storage_filesystem, str(folder)) as draft:
            algorithm.save(draft)
    except Exception as error:
        return repr(error)
    finally:
        algorithm._storage = storage
    return None
