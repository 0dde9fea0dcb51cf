"""Stops a whole Tune experiment at each of its file operations, and restores it."""

import contextlib
import gc
import json
import logging
import os
import pickle
import shutil
from pathlib import Path

import failing_disk
import inline_tune
from inline_tune import Counter, Learner, checkpoints_in, inline, logged
from ray import tune

ITERATIONS = 3
# The trainable, the user's checkpoints, and one value for each trial.
KINDS = {
    "asked for": (Counter, {"checkpoint_frequency": 1, "num_to_keep": 1}, [0, 1]),
    "default": (Learner, {}, [0]),
}


class Started(tune.Callback):
    """A callback with a state."""

    def __init__(self):
        self.trials = {"none"}

    def on_trial_start(self, iteration, trials, trial, **_):
        self.trials.add(trial.trial_id)

    def get_state(self):
        return {"trials": self.trials}

    def set_state(self, state):
        self.trials = state["trials"]

    def on_experiment_end(self, trials, **_):
        assert self.trials >= {trial.trial_id for trial in trials}, "The callback's state is stale"


def sweep(folder, kind, fault, every):
    with open(os.devnull, "w") as nowhere, contextlib.redirect_stdout(nowhere):
        stops, resumed = count_stops(folder, kind, fault, every)
    print(f"{kind}, {fault}: {stops} stops, {resumed} of them after a checkpoint", flush=True)


def count_stops(folder, kind, fault, every):
    """The staging folder lies on the same disk."""
    logging.disable(logging.CRITICAL)
    os.environ["TUNE_MAX_PENDING_TRIALS_PG"] = "1"  # So that the searcher has trials left to make.
    trainable, checkpoints, bonuses = KINDS[kind]
    space, whole_run = {"bonus": tune.grid_search(bonuses)}, len(bonuses) * ITERATIONS
    folder = Path(folder)

    def run():
        with inline(folder / "tmp") as patch:
            inline_tune.pass_for_rllib(patch, seconds_per_iteration=200)
            one_by_one = tune.TuneConfig(max_concurrent_trials=1)
            arguments = trainable, folder, ITERATIONS, [Started()], space, one_by_one
            assert not inline_tune.tuner(*arguments, **checkpoints).fit().errors

    failing_disk.put_back(folder, {})
    run()  # Imports what it needs once, and not in each child.
    failing_disk.put_back(folder, {})
    gc.freeze()  # Or each child copies the whole heap.
    if fault == "power cut":
        outcomes = failing_disk.power_cuts(folder, run, every=every)
    else:
        outcomes = failing_disk.stops(folder, run, getattr(failing_disk, fault), every)
    stops = resumed = reached = 0
    for returned in outcomes:
        stops += 1
        shutil.rmtree(folder / "tmp", ignore_errors=True)
        newest = check_files(folder / "run")
        progress = sum(newest.values())
        assert progress == whole_run or not returned
        assert progress >= reached or fault == "power cut", "A checkpoint went too early"
        reached = progress
        if (folder / "run/tuner.pkl").exists():
            check_restore(folder, kind, newest)
            resumed += bool(progress)
        else:
            assert not progress
    assert reached == whole_run
    return stops, resumed


def check_files(experiment):
    """All that has its name is whole. Returns the newest count of each trial."""
    for path in experiment.rglob("[!.]*.*"):
        if any(part.startswith(".") for part in path.relative_to(experiment).parts):
            continue
        content = path.read_bytes()
        if path.name in ("result.json", "progress.csv"):
            assert content[-1:] in (b"", b"\n"), path
        elif path.suffix == ".pkl" or path.name.startswith("basic-variant"):
            pickle.loads(content)
        elif path.suffix == ".json":
            json.loads(content)
    if any(experiment.glob("experiment_state*")):
        # Stock Ray goes by the state alone.
        for trial in tune.ExperimentAnalysis(str(experiment)).trials:
            assert not trial.checkpoint or inline_tune.count_in(trial.checkpoint.path)
    trials = experiment.glob("*/")
    return {trial.name: max(checkpoints_in(trial).values(), default=0) for trial in trials}


def check_restore(folder, kind, newest):
    trainable, _, bonuses = KINDS[kind]
    space = {"bonus": tune.grid_search(bonuses)}
    with inline(folder / "tmp", session=2) as patch:
        patch.setattr("ray._distro.durable.sync", lambda _: None)  # This run is not stopped.
        inline_tune.pass_for_rllib(patch, seconds_per_iteration=200)
        results = inline_tune.resume(trainable, folder, param_space=space, resume_errored=True)
    assert sorted(result.config["bonus"] for result in results) == bonuses
    assert {Path(result.path).name for result in results} >= {n for n in newest if newest[n]}
    for result in results:
        start = newest.get(Path(result.path).name, 0)
        assert logged(result) == logged(result, "count") == [1, 2, 3]
        assert logged(result, "began_at") == [0] * start + [start] * (ITERATIONS - start)
        assert list(checkpoints_in(result.path).values()) == [ITERATIONS]
        assert inline_tune.count_in(result.checkpoint.path) == ITERATIONS
        assert not (hidden := list(Path(result.path).glob(".*"))), hidden
