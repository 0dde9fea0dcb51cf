"""What a Tune experiment resumes from, and which results it keeps. No cluster runs here."""

import csv
import errno
import os
import shutil
import signal
import sys
import threading
import time
from pathlib import Path

import inline_tune
import pyarrow.fs
import pytest
from inline_tune import Counter, Learner, SignalAt, checkpoints_in, inline, logged, resume, tuner
from ray import tune
from ray.tune.schedulers import PopulationBasedTraining
from scenarios.processes import run_on_stock

pytestmark = pytest.mark.environments("torch")


class Killed(BaseException):
    """Tune does nothing more after an error of this kind."""


class KillAt(tune.Callback):
    def __init__(self, iteration):
        self.iteration = iteration

    def on_trial_result(self, iteration, trials, trial, result, **_):
        once = Path(trial.remote_experiment_path, "killed")
        if result["training_iteration"] == self.iteration and not once.exists():
            once.touch()
            raise Killed


@pytest.fixture
def patch(tmp_path):
    with inline(tmp_path / "tmp") as patch:
        inline_tune.pass_for_rllib(patch)
        yield patch


def killed(experiment, folder):
    with pytest.raises(Killed):
        experiment.fit()
    shutil.rmtree(folder / "tmp")


def trial_in(folder):
    (trial,) = (folder / "run").glob("*/")
    return trial


def exit_on_sigterm():
    """As ray.init() does."""
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(number))


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGUSR1])
def test_an_interrupted_trial_resumes_where_it_stopped(number, patch, tmp_path):
    (stopped,) = tuner(Learner, tmp_path, 6, [SignalAt(number, 3)]).fit()
    assert inline_tune.count_in(stopped.checkpoint.path) == 3
    (result,) = resume(Learner, tmp_path)
    assert logged(result, "began_at") == [0, 0, 0, 3, 3, 3]
    assert checkpoints_in(result.path) == {"checkpoint_000000": 6}


def test_sigterm_saves_and_then_ends_the_program(patch, tmp_path):
    exit_on_sigterm()
    handler = signal.getsignal(signal.SIGTERM)
    options = {"name": "run", "storage_path": str(tmp_path), "stop": {"training_iteration": 5}}
    with pytest.raises(SystemExit):
        tune.run(Learner, callbacks=[SignalAt(signal.SIGTERM, 3)], **options)
    assert signal.getsignal(signal.SIGTERM) is handler
    (result,) = tune.ResultGrid(tune.run(Learner, resume=True, **options))
    assert logged(result, "began_at") == [0, 0, 0, 3, 3]
    # tune.run keeps no checkpoint unless it is asked to.
    assert result.checkpoint is None and checkpoints_in(result.path) == {}


def test_the_run_goes_on_if_the_users_handler_lets_it(patch, tmp_path):
    seen = []
    signal.signal(signal.SIGTERM, lambda *_: seen.append(checkpoints_in(trial_in(tmp_path))))
    (result,) = tuner(Learner, tmp_path, 5, [SignalAt(signal.SIGTERM, 2)]).fit()
    assert seen == [{"resume_000000": 2}]
    assert logged(result, "count") == [1, 2, 3, 4, 5]


@pytest.mark.parametrize(
    ("first", "second", "error"),
    [
        (signal.SIGINT, signal.SIGINT, KeyboardInterrupt),
        (signal.SIGINT, signal.SIGTERM, SystemExit),
        (signal.SIGTERM, signal.SIGTERM, SystemExit),
        (signal.SIGTERM, None, SystemExit),
    ],
)
def test_a_save_that_hangs_cannot_hold_the_program(first, second, error, patch, tmp_path):
    def hang(*_):
        if second:
            os.kill(os.getpid(), second)
        time.sleep(50)
        raise Killed

    exit_on_sigterm()
    signal.signal(signal.SIGINT, signal.default_int_handler)
    patch.setattr(Learner, "save_checkpoint", hang)
    if not second:
        patch.setattr("ray._distro.tuning.sigterm.PATIENCE_SECONDS", 0.2)
    with pytest.raises(error):
        tuner(Learner, tmp_path, 5, [SignalAt(first, 2)]).fit()


def test_other_trials_get_no_checkpoint_that_was_not_asked_for(patch, tmp_path):
    patch.setattr("ray._distro.tuning.controller.now", lambda: time.monotonic() * 1e9)
    (result,) = tuner(Counter, tmp_path, 6, [SignalAt(signal.SIGINT, 3)]).fit()
    assert logged(result) == [1, 2, 3] and checkpoints_in(result.path) == {}


def test_tune_runs_in_a_thread(patch, tmp_path):
    results = []
    thread = threading.Thread(target=lambda: results.extend(tuner(Learner, tmp_path, 2).fit()))
    thread.start()
    thread.join()
    assert logged(results[0]) == [1, 2]


@pytest.mark.parametrize(("iteration_s", "save_s"), [(1, 0), (20, 60), (280, 60), (500, 30)])
def test_a_kill_loses_at_most_ten_minutes(iteration_s, save_s, patch, tmp_path):
    clock = inline_tune.pass_for_rllib(patch, iteration_s)
    ended_at, losses = {0: 0}, []

    def save(self, folder):
        clock.seconds += save_s
        # The worst moment is just before a checkpoint is whole.
        found = checkpoints_in(trial_in(tmp_path)).values()
        assert len(found) <= 2
        losses.append(clock.seconds - ended_at[max(found, default=0)])
        ended_at[self.count] = clock.seconds
        Counter.save_checkpoint(self, folder)

    patch.setattr(Learner, "save_checkpoint", save)
    killed(tuner(Learner, tmp_path, 45, [KillAt(44)]), tmp_path)
    assert 2 <= len(losses) < 44 / max(1, 5 / iteration_s) and max(losses) <= 600
    start = max(ended_at)
    (result,) = resume(Learner, tmp_path)
    assert logged(result, "began_at") == [0] * start + [start] * (45 - start)


def test_resume_points_neither_evict_nor_outrank(patch, tmp_path):
    class Listen(tune.Callback):
        def on_checkpoint(self, checkpoint, **_):
            heard.append(Path(checkpoint.path).name)

    inline_tune.pass_for_rllib(patch, 200)
    heard = []
    best = {"num_to_keep": 1, "checkpoint_score_attribute": "score", "checkpoint_frequency": 3}
    # The best score of all comes at iteration 2.
    (result,) = tuner(Learner, tmp_path, 8, [Listen()], checkpoint_at_end=False, **best).fit()
    assert heard == ["checkpoint_000000", "checkpoint_000001"]
    assert checkpoints_in(result.path) == {"checkpoint_000000": 3, "checkpoint_000001": 6}
    assert inline_tune.count_in(result.get_best_checkpoint("score", "max").path) == 3
    assert inline_tune.count_in(result.checkpoint.path) == 6


@pytest.mark.parametrize("synch", [False, True])
def test_pbt_does_the_same_with_resume_points(synch, patch, tmp_path):
    def run(name, seconds):
        inline_tune.pass_for_rllib(patch, seconds)
        pbt = PopulationBasedTraining(
            "training_iteration", "score", "max", 3, custom_explore_fn=dict, synch=synch
        )
        space, tuning = {"bonus": tune.grid_search([0, 100])}, tune.TuneConfig(scheduler=pbt)
        results = tuner(Learner, tmp_path / name, 8, space=space, tuning=tuning).fit()
        assert not results.errors and pbt._num_perturbations
        return [(it.config, logged(it)[-1], checkpoints_in(it.path).keys()) for it in results]

    with_them, without = run("with", 200), run("without", 0)
    assert [it[:2] for it in with_them] == [it[:2] for it in without]
    assert all(name.startswith("checkpoint_") for it in with_them for name in it[2])
    assert not synch or with_them == without


def test_an_algorithm_that_cannot_be_saved_still_trains(patch, tmp_path):
    inline_tune.pass_for_rllib(patch, 200)
    patch.setattr(Learner, "save_checkpoint", lambda *_: 1 / 0)
    (result,) = tuner(Learner, tmp_path, 4, checkpoint_at_end=False).fit()
    assert not result.error and logged(result) == [1, 2, 3, 4]


def test_a_checkpoint_that_the_state_does_not_name_is_found(tmp_path):
    with inline(tmp_path / "tmp"):
        killed(tuner(Counter, tmp_path, 7, [KillAt(6)], checkpoint_frequency=2), tmp_path)
        (tmp_path / "moved").mkdir()
        shutil.move(tmp_path / "run", tmp_path / "moved/run")
        (result,) = resume(Counter, tmp_path / "moved")
    assert result.metrics["began_at"] == 4, "It did not resume from the newest checkpoint"
    assert logged(result, "began_at") == [0, 0, 0, 0, 4, 4, 4]
    assert [metrics["count"] for _, metrics in result.best_checkpoints] == [2, 4, 6, 7]


def test_a_function_resumes_from_its_newest_checkpoint(patch, tmp_path):
    def train(config):
        checkpoint = tune.get_checkpoint()
        start = int(Path(checkpoint.path, "count").read_text()) if checkpoint else 0
        for count in range(start + 1, 7):
            (tmp_path / "own/count").write_text(str(count))
            made = None if count % 2 else tune.Checkpoint.from_directory(tmp_path / "own")
            tune.report({"count": count, "began_at": start}, checkpoint=made)

    (tmp_path / "own").mkdir()
    patch.setattr("ray.train._internal.session._session", None)
    killed(tuner(train, tmp_path, 9, [KillAt(5)]), tmp_path)
    patch.setattr("ray.train._internal.session._session", None)
    (result,) = resume(train, tmp_path)
    assert logged(result) == logged(result, "count") == [1, 2, 3, 4, 5, 6]
    assert logged(result, "began_at") == [0, 0, 0, 0, 4, 4]


def test_a_resumed_trial_keeps_the_columns_of_progress_csv(tmp_path):
    with inline(tmp_path / "tmp"):
        tuner(Counter, tmp_path, 4, [SignalAt(signal.SIGINT, 2)], checkpoint_frequency=1).fit()
        (result,) = resume(Counter, tmp_path)
    with open(Path(result.path, "progress.csv"), newline="") as file:
        counts = [row["count"] for row in csv.DictReader(file)]
    # On stock Ray, the iteration that is done again has two rows.
    assert list(dict.fromkeys(counts)) == ["1", "2", "3", "4"], "The columns have moved"


def test_a_paused_trial_loses_no_row(patch, tmp_path):
    class Pausing(tune.schedulers.FIFOScheduler):
        def on_trial_result(self, *_):
            return self.PAUSE

    (result,) = tuner(Counter, tmp_path, 4, tuning=tune.TuneConfig(scheduler=Pausing())).fit()
    assert logged(result) == [1, 2, 3, 4]


def test_a_clock_that_went_back_does_not_hide_the_newest_state(patch, tmp_path):
    tuner(Learner, tmp_path, 4, [SignalAt(signal.SIGINT, 2)]).fit()
    (state,) = (tmp_path / "run").glob("experiment_state-*")
    state.rename(state.with_name("experiment_state-2999-01-01_00-00-00.json"))
    resume(Learner, tmp_path)
    (trial,) = tune.ExperimentAnalysis(str(tmp_path / "run")).trials
    assert trial.status == "TERMINATED" and trial.last_result["count"] == 4


def test_a_full_disk_at_restore_does_not_start_the_experiment_anew(patch, tmp_path):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    tuner(Learner, tmp_path, 4, [SignalAt(signal.SIGINT, 2)]).fit()
    with pytest.MonkeyPatch.context() as disk, pytest.raises(OSError, match="No space"):
        disk.setattr(Path, "write_bytes", full)
        resume(Learner, tmp_path)
    assert logged(resume(Learner, tmp_path)[0], "began_at") == [0, 0, 2, 2]


def test_other_storage_is_left_to_stock_rays_code(patch, tmp_path):
    inline_tune.pass_for_rllib(patch, 200)
    other = pyarrow.fs.SubTreeFileSystem(str(tmp_path), pyarrow.fs.LocalFileSystem())
    keep = tune.CheckpointConfig(checkpoint_frequency=2, num_to_keep=1)
    stop = {"training_iteration": 5}
    run = tune.RunConfig("run", "bucket", other, checkpoint_config=keep, stop=stop)
    assert not tune.Tuner(Learner, run_config=run).fit().errors
    assert checkpoints_in(trial_in(tmp_path / "bucket")) == {"checkpoint_000002": 5}
    (state,) = (tmp_path / "bucket/run").glob("experiment_state-*")
    assert "written_whole" not in state.read_text()


def test_several_workers_fill_one_checkpoint(tmp_path):
    from ray.train._internal.storage import StorageContext

    storage = StorageContext(str(tmp_path), "run", trial_dir_name="t", current_checkpoint_index=0)
    for rank in "01":
        (tmp_path / rank / "shards").mkdir(parents=True)
        (tmp_path / rank / "shards" / rank).touch()
        saved = storage.persist_current_checkpoint(tune.Checkpoint.from_directory(tmp_path / rank))
    assert sorted(os.listdir(Path(saved.path, "shards"))) == ["0", "1"]


@pytest.fixture(scope="module")
def beside_stock(tmp_path_factory):
    """Stock Ray resumes an experiment of ours, and leaves some of its own."""
    folder = tmp_path_factory.mktemp("stock")
    with inline(folder / "ours/tmp") as patch:
        inline_tune.pass_for_rllib(patch)
        tuner(Learner, folder / "ours", 5, [SignalAt(signal.SIGINT, 3)]).fit()
    code = """
        import contextlib, sys
        from pathlib import Path
        from inline_tune import *
        from ray.tune.execution.tune_controller import TuneController

        folder = Path(sys.argv[1])
        with inline(folder / "ours/tmp", session=2):
            (result,) = resume(Learner, folder / "ours")
        print("stock Ray:", list(result.metrics_dataframe["began_at"]))

        # Each is killed at a result, and its state is from the second.
        for name, keep in {"all": None, "one": 1}.items():
            with inline(folder / name / "tmp") as patch, contextlib.suppress(SystemExit):
                def save_state(self, original=TuneController.checkpoint):
                    count = self._trials[0].last_result.get("count", 0)
                    if count <= 2:
                        original(self, force=True, wait=True)
                    elif count == 7:
                        sys.exit()

                patch.setattr(TuneController, "checkpoint", save_state)
                tuner(Learner, folder / name, 9, checkpoint_frequency=2, num_to_keep=keep).fit()
    """
    return folder, run_on_stock(code, str(folder))


def test_stock_ray_resumes_an_experiment_of_ours(beside_stock):
    assert "stock Ray: [0, 0, 0, 3, 3]" in beside_stock[1]


@pytest.mark.parametrize(
    ("kept", "is_rllib", "damage", "start"),
    [
        ("all", True, None, 6),
        ("one", True, None, 6),
        ("one", False, None, 6),
        ("all", False, None, 6),
        ("all", True, "cut short", 4),
        ("all", True, "missing", 4),
        ("all", True, "state", 6),
    ],
)
def test_an_experiment_of_stock_rays_resumes(kept, is_rllib, damage, start, beside_stock, tmp_path):
    shutil.copytree(beside_stock[0] / kept, tmp_path, dirs_exist_ok=True)
    file = trial_in(tmp_path) / "checkpoint_000002/algorithm_state.pkl"
    if damage == "cut short":
        file.write_bytes(file.read_bytes()[:-3])
    elif damage == "missing":
        file.unlink()
    elif damage == "state":
        (tmp_path / "run/experiment_state-2999-01-01_00-00-00.json").touch()
    with inline(tmp_path / "tmp", session=2) as patch:
        if is_rllib:
            inline_tune.pass_for_rllib(patch)
        (result,) = resume(Learner, tmp_path)
    assert logged(result) == logged(result, "count") == list(range(1, 10))
    assert logged(result, "began_at") == [0] * start + [start] * (9 - start)


def test_stock_rays_last_checkpoint_is_not_trusted_without_proof(beside_stock, tmp_path):
    """After a reboot, nothing says that the trial went on from there."""
    shutil.copytree(beside_stock[0] / "all/run", tmp_path / "run")
    (trial_in(tmp_path) / "checkpoint_000002/rllib_checkpoint.json").unlink()
    with inline(tmp_path / "tmp"):
        (result,) = resume(Learner, tmp_path)
    assert logged(result) == logged(result, "count") == [1, 2, 5, 6, 7, 8, 9]
    assert list(checkpoints_in(result.path).items()).count(("checkpoint_000002", 6)) == 1


@pytest.mark.parametrize("name", ["torch/ppo", "torch/sac", "torch-0c2abc1/ppo"])
def test_a_real_checkpoint_is_whole_only_with_each_of_its_pickles(name, tmp_path):
    from ray._distro.tuning.stock_checkpoints import is_whole_algorithm

    folder = shutil.copytree(Path(__file__).parents[2] / "data/checkpoints" / name, tmp_path / "c")
    for file in list(folder.glob("*/**/*.pkl")):
        assert is_whole_algorithm(folder)
        content = file.read_bytes()
        file.write_bytes(content[: len(content) // 2])
        assert not is_whole_algorithm(folder), file
        file.unlink()
        assert not is_whole_algorithm(folder), file
        file.write_bytes(content)
