"""Tells a trial of its checkpoints, and brings it up to date with its folder when it resumes.

Beside the checkpoints that the user asked for, an RLlib trial has a resume point: a checkpoint in a
folder named resume_*. It is only ever the trial's latest checkpoint, and never in the list that
`num_to_keep` and the scores work on. Stock Ray resumes from it too.
"""

from __future__ import annotations

import logging
from pathlib import Path
from typing import Any

from ray._distro.tuning import files, journal, result_logs, stock_checkpoints
from ray._distro.tuning.state import LocalState
from ray.air.constants import TRAINING_ITERATION
from ray.train._internal.session import _TrainingResult
from ray.tune import Checkpoint

logger = logging.getLogger(__name__)

_RESUME_POINTS = "resume_" + "[0-9]" * 6


def next_resume_point(trial: Any) -> Path:
    numbers = (int(path.name[-6:]) for path in Path(trial.path).glob(_RESUME_POINTS))
    return Path(trial.path, f"resume_{(max(numbers, default=-1) + 1) % 10**6:06d}")


def resume_points(trial: Any) -> set[Path]:
    return set(Path(trial.path).glob(_RESUME_POINTS))


def latest_folder(trial: Any) -> Path | None:
    latest = trial.run_metadata.checkpoint_manager.latest_checkpoint_result
    return latest and Path(latest.checkpoint.path)


def add_checkpoint(trial: Any, folder: Path, result: dict[str, Any]) -> None:
    checkpoint = Checkpoint(str(folder), trial.storage.storage_filesystem)
    if folder.match(_RESUME_POINTS):
        _set_latest(trial, _TrainingResult(checkpoint, result))
        return
    if (index := stock_checkpoints.index_of(folder)) >= 0:
        trial.storage.current_checkpoint_index = index - 1
    trial.on_checkpoint(_TrainingResult(checkpoint, result))


def drop_resume_point(trial: Any) -> None:
    """A trial that has ended shows the checkpoint that it would on stock Ray."""
    latest = latest_folder(trial)
    if latest and latest.match(_RESUME_POINTS):
        _set_latest(trial, next(iter(_newest_first(trial)), None))


def keep_ignoring_settings(trial: Any) -> None:
    """An RLlib trial of stock Ray or an earlier release may hold a setting that is now refused.

    A whole config tells its age itself. For a dict of a few settings, a checkpoint has to.
    """
    name = "apply_all_settings"
    if name in trial.config or "placement_strategy" in trial.config:
        return
    for pattern in ("*/class_and_ctor_args.pkl", "*/policies/*/policy_state.pkl"):
        stored = next(Path(trial.path).glob(pattern), None)
        if stored and name.encode() not in stored.read_bytes():
            trial.config[name] = False
            trial.invalidate_json_state()


def catch_up(trial: Any, state: LocalState, is_rllib: bool) -> None:
    """Finds the newest whole checkpoint, and stages the results that lead up to it."""
    with files.postponing_removals(state.unwanted):
        if state.was_written_whole:
            written = journal.Journal.read(trial)
            logs = result_logs.read(trial, written.rows)
            for name, (follows, result) in written.entries.items():
                if follows == journal.latest_of(trial) and Path(trial.path, name).is_dir():
                    add_checkpoint(trial, Path(trial.path, name), result)
        else:
            logs = result_logs.read(trial, {})
            result_logs.add_what_stayed_staged(trial, logs)
            found = stock_checkpoints.unnamed(trial, result_logs.results(logs), is_rllib)
            for folder, result in found:
                add_checkpoint(trial, folder, result)
    _pass_over_lost_checkpoints(trial, look_inside=is_rllib and not state.was_written_whole)

    if not trial.is_finished():
        if not trial.has_checkpoint():
            result_logs.drop_rows_after(0, logs)
        elif (latest := latest_folder(trial)) and latest.parent == Path(trial.path):
            iteration = trial.latest_checkpoint_result.metrics.get(TRAINING_ITERATION)
            if iteration is not None:
                result_logs.drop_rows_after(iteration, logs)
    result_logs.stage(trial, logs)


def _pass_over_lost_checkpoints(trial: Any, look_inside: bool) -> None:
    """If none is whole, the trial keeps what it names, and Tune says what is wrong with that."""
    manager = trial.run_metadata.checkpoint_manager
    lost: list[Any] = []
    for result in filter(None, [manager.latest_checkpoint_result, *_newest_first(trial)]):
        folder = Path(result.checkpoint.path)
        if folder.is_dir() and (not look_inside or stock_checkpoints.is_whole_algorithm(folder)):
            if lost:
                logger.warning(f"{lost[0].checkpoint.path} is not whole. Going back to {folder}.")
            manager._checkpoint_results = [
                kept
                for kept in manager._checkpoint_results
                if kept not in lost and Path(kept.checkpoint.path).is_dir()
            ]
            _set_latest(trial, result)
            return
        lost.append(result)


def _newest_first(trial: Any) -> list[Any]:
    results = trial.run_metadata.checkpoint_manager._checkpoint_results
    return sorted(results, key=lambda it: stock_checkpoints.index_of(it.checkpoint.path))[::-1]


def _set_latest(trial: Any, result: Any) -> None:
    trial.run_metadata.checkpoint_manager._latest_checkpoint_result = result
    trial.run_metadata.invalidate_cache()
