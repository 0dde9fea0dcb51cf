"""A sweep whose episodes outlast an iteration, and finding its best trial."""

import csv
import json
import math
import shutil
from pathlib import Path

import pytest
from acting import command, refusal, returns
from inline_tune import inline, tuner
from ray import tune
from ray.rllib.algorithms.ppo import PPO
from ray.tune import schedulers
from ray.tune.search import Searcher
from scenarios.normalized_worlds import tiny
from scenarios.scored_worlds import Slider

pytestmark = pytest.mark.environments("torch")

RETURN = "env_runners/episode_return_mean"


@pytest.fixture(scope="module")
def sweep(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sweep")
    # An iteration has 40 steps, and shorter episodes lose less.
    config = tiny(Slider).environment(env_config={"steps": tune.grid_search([110, 50, 500])})
    with inline(folder / "ray"):
        tuning = tune.TuneConfig(metric=RETURN, mode="max")
        results = tuner(PPO, folder, 3, space=config, tuning=tuning, checkpoint_at_end=True).fit()
    return folder / "run", results


def test_a_sweep_outlasts_iterations_that_end_no_episode(sweep):
    _, results = sweep
    assert [result.metrics["training_iteration"] for result in results] == [3, 3, 3]
    best = results.get_best_result()
    assert best.config["env_config"] == {"steps": 50}
    assert results.get_best_result(scope="avg").path == best.path
    with open(Path(best.path, "progress.csv"), newline="") as file:
        column = [float(row[RETURN]) for row in csv.DictReader(file)]
    assert math.isnan(column[0]) and column[2] == best.metrics["env_runners"]["episode_return_mean"]


def test_trials_are_listed_with_their_returns_and_the_best_is_scored(sweep, tmp_path):
    folder, results = sweep
    longer, best, endless = results
    rows = [line.split(maxsplit=1) for line in refusal(folder).splitlines()[-3:]]
    assert [path for _, path in rows] == [best.path, longer.path, endless.path]
    earned = best.metrics["env_runners"]["episode_return_mean"]
    assert (float(rows[0][0]), rows[2][0]) == (pytest.approx(earned, 1e-5), "none")
    assert returns(folder, "--best") == returns(best.path) != returns(longer.path)

    copy = shutil.copytree(folder, tmp_path / "copy")
    for log in copy.glob("*/result.json"):
        log.write_text('{"env_runners": {"episode_ret')
    assert "None has recorded a return" in refusal(copy, "--best")
    offline = {"evaluation": {"env_runners": {"episode_return_mean": 7}}}
    (copy / Path(longer.path).name / "result.json").write_text(json.dumps(offline) + '\n{"cut')
    assert f"{Path(longer.path).name}, with a mean return of 7" in command(copy, "--best")[2]


class LateReturns(tune.Trainable):
    """Reports as RLlib's new API stack does, with a return from the third iteration on."""

    def step(self):
        reported = {"episode_return_mean": 1.0} if self.iteration >= 2 else {}
        marks = {"num_env_steps_sampled_lifetime": 1, "fault_tolerance": {"num_healthy_workers": 0}}
        return {"env_runners": {"num_episodes": 0, **reported}, **marks}

    def save_checkpoint(self, folder):
        Path(folder, "state").touch()

    def load_checkpoint(self, folder):
        pass


class Strict(Searcher):
    """Reads the metric of every result, as Optuna's and HyperOpt's do."""

    def suggest(self, trial_id):
        return {"x": 1}

    def on_trial_result(self, trial_id, result):
        result[self.metric]

    def on_trial_complete(self, trial_id, result=None, error=False):
        result[self.metric]

    def save(self, path):
        pass


BY_ITERATION = {"time_attr": "training_iteration"}


@pytest.mark.parametrize(
    ("iterations", "helpers"),
    [
        (5, {"scheduler": schedulers.ASHAScheduler(**BY_ITERATION)}),
        (5, {"scheduler": schedulers.MedianStoppingRule(**BY_ITERATION, grace_period=3)}),
        (
            3,
            {
                "scheduler": schedulers.PopulationBasedTraining(
                    **BY_ITERATION, perturbation_interval=1, hyperparam_mutations={"x": [1, 2]}
                )
            },
        ),
        (2, {"search_alg": Strict(RETURN, "max")}),
    ],
    ids=["asha", "median", "pbt", "searcher"],
)
def test_schedulers_and_searchers_wait_for_a_return(iterations, helpers, tmp_path):
    tuning = tune.TuneConfig(metric=RETURN, mode="max", num_samples=4, **helpers)
    with inline(tmp_path / "ray"):
        results = tuner(LateReturns, tmp_path, iterations, space={"x": 1}, tuning=tuning).fit()
    assert [result.metrics["training_iteration"] for result in results] == [iterations] * 4


def test_a_misspelt_metric_is_still_refused(tmp_path):
    tuning = tune.TuneConfig(metric="env_runners/episode_reward", mode="max")
    with inline(tmp_path / "ray"), pytest.raises(Exception, match="did not include the specified"):
        tuner(LateReturns, tmp_path, 5, tuning=tuning).fit()
