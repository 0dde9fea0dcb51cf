"""Tune's controller, with its writes in an order that can be cut off anywhere.

1. The trial's journal announces a checkpoint, and takes the rows that storage lacks.
2. The checkpoint's folder appears, whole.
3. Some time later, the logs of results and then the experiment's state are replaced.
4. The journal, and the checkpoints that the state no longer names, are removed.
"""

from __future__ import annotations

import copy
from pathlib import Path
from typing import Any

from ray._distro.tuning import files, state, trials
from ray._distro.tuning.journal import Journal, latest_of
from ray.train.constants import CHECKPOINT_DIR_NAME
from ray.tune.execution.tune_controller import TuneController
from ray.tune.experiment import Trial
from ray.tune.utils import flatten_dict

_ALGORITHM = "ray.rllib.algorithms.algorithm.Algorithm"


class DurableController(TuneController):
    _checkpoint_manager: state.LocalState
    _session_str: str

    def __init__(self, **settings: Any) -> None:
        self._journals: dict[Trial, Journal] = {}
        # The latest checkpoint that a restore would find, for each trial that it would find.
        self._findable: dict[Trial, str | None] = {}
        self._ended_before: set[Trial] = set()
        self._rllib_names: dict[str, bool] = {}
        self._resume_error: Exception | None = None
        self._own_attributes = {*vars(self), "_own_attributes"}
        super().__init__(**settings)
        # Tune starts anew when it cannot resume, and the new state would hide the old one.
        if self._resume_error:
            raise self._resume_error
        files.sync_names(Path(self.experiment_path))
        self._session_str = state.later_session(Path(self.experiment_path), self._session_str)

    def __getstate__(self) -> dict[str, Any]:
        kept = super().__getstate__().items()
        return {name: value for name, value in kept if name not in self._own_attributes}

    def _is_rllib(self, trial: Trial) -> bool:
        if (name := trial.trainable_name) not in self._rllib_names:
            bases = getattr(trial.get_trainable_cls(), "__mro__", ())
            self._rllib_names[name] = _ALGORITHM in [f"{b.__module__}.{b.__name__}" for b in bases]
        return self._rllib_names[name]

    # Saving the state

    def _create_checkpoint_manager(self) -> state.LocalState:
        return state.LocalState(
            storage=self._storage,
            checkpoint_period=self._checkpoint_period,
            sync_every_n_trial_checkpoints=self._trial_checkpoint_config.num_to_keep,
        )

    def checkpoint(self, force: bool = False, wait: bool = False) -> None:
        manager = self._checkpoint_manager
        if not (force or manager.is_due()):
            return
        changed = {trial for trial in self._trials_to_cache if trial.relative_logdir}
        for trial in changed:
            if self._is_rllib(trial):
                manager.unwanted |= self._spent_resume_points(trial)
        manager.save(self.save_to_dir, self._session_str)

        for trial in changed:
            if trial not in self._findable:  # It may have a journal from an earlier run.
                self._journals[trial] = Journal(trial, {}, {})
            self._findable[trial] = latest_of(trial)
        for journal in self._journals.values():
            journal.forget_what_the_state_names()
        self._journals = {trial: it for trial, it in self._journals.items() if it.entries}
        # Under PBT, a trial goes on from another's checkpoint.
        in_use = (trials.latest_folder(trial) for trial in self._trials if not trial.is_finished())
        manager.remove_unwanted(but=set(filter(None, in_use)))

    def _spent_resume_points(self, trial: Trial) -> set[Path]:
        """Without the latest, and without one that is about to be the latest."""
        journal, latest = self._journals.get(trial), latest_of(trial)
        entries = journal.entries if journal and not trial.is_finished() else {}
        coming = {name for name, (follows, _) in entries.items() if follows == latest}
        others = trials.resume_points(trial) - {trials.latest_folder(trial)}
        return {folder for folder in others if folder.name not in coming}

    # Saving a trial

    def _schedule_trial_save(self, trial: Trial, result: dict[str, Any] | None = None) -> Any:
        if trial in self._trial_to_actor and not trial.is_saving:
            # A function has saved already. Otherwise, what has the name is left from a lost run.
            name = _next_checkpoint_name(trial)
            if name and CHECKPOINT_DIR_NAME not in (result or trial.last_result):
                files.remove_folder(Path(trial.path, name))
            # PBT passes a result that the trial and its logs do not have yet.
            if result is None and name:
                self._announce(trial, name)
        return super()._schedule_trial_save(trial, result)

    def _process_trial_result(self, trial: Trial, result: dict[str, Any]) -> Any:
        decision = super()._process_trial_result(trial, result)
        if trial.is_saving and (name := _next_checkpoint_name(trial)):
            journal = self._journals.get(trial)
            if not journal or name not in journal.entries:
                self._announce(trial, name)
        return decision

    def _announce(self, trial: Trial, name: str) -> None:
        if self._findable.get(trial, "") != latest_of(trial):
            self._mark_trial_to_checkpoint(trial)
            self.checkpoint(force=True)
        self._journals.setdefault(trial, Journal(trial, {}, {})).announce(name)

    def _process_trial_save(self, trial: Trial, checkpoint_value: Any) -> None:
        follows = latest_of(trial)
        with files.postponing_removals(self._checkpoint_manager.unwanted):
            super()._process_trial_save(trial, checkpoint_value)
        self._note_new_checkpoint(trial, follows)

    def _note_new_checkpoint(self, trial: Trial, follows: str | None) -> None:
        journal, latest = self._journals.get(trial), trials.latest_folder(trial)
        entry = journal.entries.get(latest.name) if journal and latest else None
        if entry and entry[0] == follows == self._findable.get(trial):
            self._findable[trial] = latest_of(trial)

    # Resuming

    def resume(self, resume_config: Any) -> None:
        try:
            files.remove_drafts(Path(self.experiment_path))
            state.pass_over_damaged_states(Path(self.experiment_path))
            super().resume(resume_config)
        except OSError as error:
            self._resume_error = error
        # These were to follow a save that the stopped run was waiting for.
        self._cached_trial_decisions.clear()
        self._queued_trial_decisions.clear()

    def _requeue_restored_trials(self, restored: list[Trial], resume_config: Any) -> None:
        before = {it: (it.status, it.last_result) for it in restored if it.relative_logdir}
        for trial in filter(self._is_rllib, before):
            trials.keep_ignoring_settings(trial)
        super()._requeue_restored_trials(restored, resume_config)
        try:
            for trial in filter(before.__contains__, self._trials):
                self._catch_up(trial, *before[trial])
        except Exception as error:
            self._resume_error = error

    def _catch_up(self, trial: Trial, status: str, last_result: dict[str, Any]) -> None:
        """`status` and `last_result` are as the state has them."""
        if status == trial.status == Trial.TERMINATED:
            return
        trials.catch_up(trial, self._checkpoint_manager, self._is_rllib(trial))
        if status in (Trial.PENDING, Trial.PAUSED) and _was_saved_at_its_end(trial, last_result):
            self._ended_before.add(trial)

    def _schedule_trial_train(self, trial: Trial) -> None:
        if trial in self._ended_before:
            self._ended_before.remove(trial)
            trial.last_result["done"] = True
            self.stop_trial(trial)
        else:
            super()._schedule_trial_train(trial)


def _next_checkpoint_name(trial: Trial) -> str | None:
    """A function's result says which it has made, if any."""
    storage = copy.copy(trial.storage)
    storage._update_checkpoint_index(trial.last_result)
    name: str | None = trial.last_result.get(CHECKPOINT_DIR_NAME, storage.checkpoint_dir_name)
    return name


def _was_saved_at_its_end(trial: Trial, last_result: dict[str, Any]) -> bool:
    latest = trial.run_metadata.checkpoint_manager.latest_checkpoint_result
    if not latest:
        return False
    saved = latest.metrics
    is_the_same = saved.get("training_iteration") == last_result.get("training_iteration")
    ended = saved.get("done") or (is_the_same and last_result.get("done"))
    return bool(ended or trial.should_stop(flatten_dict(saved)))
