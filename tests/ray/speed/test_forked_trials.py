"""Tune's trials and RLlib's other actors on the template, and all of it under stress."""

import contextlib
import gc
import os
import random
import re
import signal
import sys
import threading
from pathlib import Path

import pytest
import ray
from forking import TEMPLATE, is_forked, processes, templates
from ray import tune
from ray.rllib.algorithms.appo import APPOConfig
from ray.rllib.callbacks.callbacks import RLlibCallback
from small_runs import eventually, on_runners, small_ppo
from training import built

pytestmark = [
    pytest.mark.environments("torch"),
    pytest.mark.own_process,
    pytest.mark.skipif(
        "RAY_FEEDSTOCK_ISOLATED" not in os.environ,
        reason="These tests end and count processes, so they need a process namespace.",
    ),
]


@pytest.fixture(autouse=True)
def node(patient_ray):
    ray.cloudpickle.register_pickle_by_value(sys.modules[__name__])
    before = processes().keys()
    ray.init(num_cpus=3, num_gpus=0, include_dashboard=False, object_store_memory=200 << 20)
    yield
    ray.shutdown()
    eventually(lambda: processes().keys() <= before)


def anonymous_mb(*pids):
    """Each shared page counts once. Pages of files vary with what else is running."""
    rollups = "".join(Path(f"/proc/{pid}/smaps_rollup").read_text() for pid in pids)
    return sum(map(int, re.findall(r"Pss_Anon: +(\d+)", rollups))) / 1024


def template_state(pid):
    status = Path(f"/proc/{pid}/status").read_text()
    kilobytes = int(re.search(r"RssAnon:\s+(\d+)", status)[1])
    return {"pid": pid, "files": len(os.listdir(f"/proc/{pid}/fd")), "MB": kilobytes / 1024}


class Report(RLlibCallback):
    def on_train_result(self, *, algorithm, result, **_):
        result["forked"] = [is_forked(), *on_runners(algorithm, is_forked)]
        result["template"] = is_forked() and template_state(os.getppid())
        result["processes"] = len(processes())


def fit(trainable, config, trials, folder):
    results = tune.Tuner(
        trainable,
        param_space=config,
        tune_config=tune.TuneConfig(num_samples=trials),
        run_config=tune.RunConfig(
            stop={"training_iteration": 1},
            storage_path=str(folder),
            verbose=0,
            checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
        ),
    ).fit()
    assert not results.errors
    return [result.metrics for result in results]


def test_trials_and_their_runners_share_a_template(tmp_path):
    first, second = fit("PPO", small_ppo(1).callbacks(Report), 2, tmp_path)
    assert first["forked"] == second["forked"] == [True, True], "the trials were not forked"
    assert first["template"]["pid"] == second["template"]["pid"]
    own = fit(lambda _: {"forked": is_forked()}, {}, 2, tmp_path)
    assert [metrics["forked"] for metrics in own] == [False, False]


@pytest.mark.slow
def test_a_lone_trial_without_runners_is_not_forked(tmp_path):
    assert fit("PPO", small_ppo(0).callbacks(Report), 1, tmp_path)[0]["forked"] == [False]


@pytest.mark.slow
def test_switching_off_in_the_driver_reaches_a_trial_s_runners(tmp_path, monkeypatch):
    monkeypatch.setenv("RAY_WORKER_TEMPLATE", "0")
    assert fit("PPO", small_ppo(2).callbacks(Report), 1, tmp_path)[0]["forked"] == [False] * 3


@pytest.mark.slow
def test_learners_and_aggregators_are_forked():
    config = APPOConfig().environment("CartPole-v1").env_runners(num_env_runners=1)
    config.learners(num_learners=1, num_aggregator_actors_per_learner=1)
    with built(config.reporting(min_time_s_per_iteration=1)) as algorithm:
        eventually(lambda: "default_policy" in algorithm.train().get("learners", {}))
        (template,) = templates()
        # The fourth serves the weights.
        assert len(Path(f"/proc/{template}/task/{template}/children").read_text().split()) == 4


@pytest.mark.slow
def test_memory_grows_linearly_up_to_40_runners():
    totals = {}
    for runners in (4, 12, 40):
        with built(small_ppo(runners).env_runners(num_cpus_per_env_runner=0)) as algorithm:
            algorithm.train()
            assert on_runners(algorithm, is_forked) == [True] * runners
            pids = on_runners(algorithm, lambda _: os.getpid())
            totals[runners] = anonymous_mb(*pids, *templates())
        eventually(lambda pids=pids: not processes().keys() & pids)
    early, late = (totals[12] - totals[4]) / 8, (totals[40] - totals[12]) / 28
    print(totals)
    assert late < 1.15 * early


@pytest.mark.slow
def test_50_trials_in_a_row_leak_nothing(tmp_path):
    config = small_ppo(1).callbacks(Report)
    reports = sorted(fit("PPO", config, 50, tmp_path), key=lambda metrics: metrics["timestamp"])
    assert all(metrics["forked"] == [True, True] for metrics in reports)
    early, late = reports[4]["template"], reports[-1]["template"]
    assert late["pid"] == early["pid"]
    assert late["files"] <= early["files"] + 1  # One may be a launcher's, in passing.
    assert late["MB"] < early["MB"] + 2
    counts = [metrics["processes"] for metrics in reports]
    assert min(counts[-10:]) <= max(counts[:10])


@pytest.mark.slow
def test_training_survives_kills_at_random_moments():
    chance, stop, killed = random.Random(0), threading.Event(), []

    def kill_some():
        while len(killed) < 15 and not stop.wait(chance.uniform(0.2, 3)):
            names = (TEMPLATE, "ray::SingleAgentEnvRunner")
            victims = [pid for pid, name in processes().items() if name.startswith(names)]
            with contextlib.suppress(IndexError, ProcessLookupError):
                os.kill(victim := chance.choice(victims), signal.SIGKILL)
                killed.append(victim)

    config = small_ppo(3).fault_tolerance(env_runner_health_probe_timeout_s=2)
    with built(config) as algorithm:
        killer = threading.Thread(target=kill_some)
        killer.start()
        try:
            eventually(lambda: algorithm.train() and len(killed) >= 15, 600)
        finally:
            stop.set()
            killer.join()
        eventually(lambda: algorithm.train() and len(on_runners(algorithm, is_forked)) == 3, 300)
        steps = algorithm.train()["num_env_steps_sampled_lifetime"]
        assert algorithm.train()["num_env_steps_sampled_lifetime"] >= steps + 120
        assert len(templates()) <= 1


@pytest.mark.slow
def test_a_soak_unshares_no_more_memory():
    def after(iterations):
        for _ in range(iterations):
            algorithm.train()
        on_runners(algorithm, lambda _: gc.collect())
        return anonymous_mb(*pids, *templates()), [len(os.listdir(f"/proc/{p}/fd")) for p in pids]

    with built(small_ppo(2)) as algorithm:
        assert on_runners(algorithm, is_forked) == [True, True]
        pids = on_runners(algorithm, lambda _: os.getpid())
        (early, early_files), (late, late_files) = after(100), after(400)
    print(early, late)
    assert late < early + 10
    assert all(b <= a + 2 for a, b in zip(early_files, late_files, strict=True))
