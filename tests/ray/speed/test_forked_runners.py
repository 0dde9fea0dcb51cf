"""Env runners that were forked from the template, beside ones that were not."""

import gc
import os
import random
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import ray
import tree
from forking import Probe, ask, is_forked, templates
from small_runs import eventually, on_runners, small_ppo
from training import built

pytestmark = [
    pytest.mark.environments("torch", "tf"),
    pytest.mark.own_process,
    pytest.mark.only_on("linux", reason="Only there are workers forked by default."),
]


@pytest.fixture(scope="module", autouse=True)
def job(tmp_path_factory, patient_ray):
    folder = tmp_path_factory.mktemp("job")
    (folder / "note.txt").write_text("from the working folder")
    ray.cloudpickle.register_pickle_by_value(sys.modules[__name__])
    runtime_env = {"working_dir": str(folder), "env_vars": {"COLOUR": "green $tea"}}
    ray.init(num_cpus=8, num_gpus=0, include_dashboard=False, runtime_env=runtime_env)
    yield
    ray.shutdown()


def seeded():
    return small_ppo(2).debugging(seed=3)


@pytest.fixture(scope="module")
def forked():
    with built(seeded()) as algorithm:
        yield algorithm, first_iteration(algorithm)


@pytest.fixture(scope="module")
def ordinary():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("RAY_WORKER_TEMPLATE", "0")
        with built(seeded()) as algorithm:
            patch.undo()
            yield algorithm, first_iteration(algorithm)


def first_iteration(algorithm):
    algorithm.train()
    return [np.array(weights) for weights in tree.flatten(algorithm.get_weights())]


def surroundings(_=None):
    status = Path("/proc/self/status").read_text().splitlines()
    torch = sys.modules.get("torch")
    return {
        "variables": {k: v for k, v in os.environ.items() if k != "RAY_JOB_ID"},
        "runtime_env": dict(ray.get_runtime_context().runtime_env),
        "job": ray.get_runtime_context().get_job_id(),
        "note": Path("note.txt").read_text(),
        "path": sys.path,
        "script": (sys.argv[0], sys.modules["__main__"].__file__),
        "nice": os.nice(0),
        "oom score": Path("/proc/self/oom_score_adj").read_text(),
        "leads its group": os.getpgrp() == os.getpid(),
        "signals": [line for line in status if line.startswith(("SigBlk", "SigIgn"))],
        "child's status": subprocess.call("exit 3", shell=True),
        "threads": torch and torch.get_num_threads(),
    }


def test_two_runners_are_forked_unless_switched_off(forked, ordinary):
    assert on_runners(forked[0], is_forked) == [True, True], "the runners were not forked"
    assert on_runners(ordinary[0], is_forked) == [False, False]
    assert len(templates()) == 1


def test_a_seed_gives_the_same_weights(forked, ordinary):
    np.testing.assert_equal(forked[1], ordinary[1])


def test_the_surroundings_are_the_same(forked, ordinary):
    ours, theirs = (on_runners(algorithm, surroundings)[0] for algorithm, _ in (forked, ordinary))
    assert ours == theirs
    assert ours["variables"]["COLOUR"] == "green $tea"


def test_output_reaches_the_runner_s_own_log(forked):
    def say(_):
        print("said by", os.getpid())
        return os.getpid()

    logs = Path(ray._private.worker.global_worker.node.get_logs_dir_path())
    for pid in on_runners(forked[0], say):
        (log,) = logs.glob(f"worker-*-{pid}.out")
        eventually(lambda log=log, pid=pid: f"said by {pid}" in log.read_text())


def test_the_user_s_own_work_is_left_alone(forked):
    def look():
        return is_forked(), "ray.rllib" in sys.modules, surroundings()

    def submit(_=None):
        task, actor = ray.remote(num_cpus=0)(look), ray.remote(Probe).remote()
        return ray.get(task.remote()), ask(actor, look)

    from_driver = submit()
    assert [seen[:2] for seen in from_driver] == [(False, False)] * 2
    assert on_runners(forked[0], submit)[0] == from_driver


def test_without_a_seed_no_random_stream_is_shared(forked):
    def draws(_):
        own = gc.get_objects()  # Those that came from the template are frozen.
        gc.unfreeze()
        made_here = set(map(id, own))
        kinds = (random.Random, np.random.RandomState, np.random.Generator)
        inherited = [x for x in gc.get_objects() if type(x) in kinds and id(x) not in made_here]
        numbers = [(type(stream).__name__, stream.random()) for stream in inherited]
        if torch := sys.modules.get("torch"):
            numbers.append(torch.rand(1, dtype=torch.float64).item())
        else:
            numbers.append(float(sys.modules["tensorflow"].random.uniform([], dtype="float64")))
        return is_forked(), {*numbers, ray.NodeID.from_random().hex()}

    with built(small_ppo(2)) as algorithm:
        (first_forked, first), (second_forked, second) = on_runners(algorithm, draws)
    assert first_forked and second_forked
    assert len(first) >= 4
    assert first & second == set()


def test_a_killed_runner_comes_back_forked(forked):
    algorithm, _ = forked
    victim, other = on_runners(algorithm, lambda _: os.getpid())
    os.kill(victim, signal.SIGKILL)

    def both_after_training():
        algorithm.train()
        found = on_runners(algorithm, lambda _: (os.getpid(), is_forked()))
        return len(found) == 2 and dict(found)

    after = eventually(both_after_training, 300)
    assert other in after and victim not in after and all(after.values())


@pytest.mark.slow
def test_a_lone_runner_is_not_forked():
    with built(small_ppo(1)) as algorithm:
        assert on_runners(algorithm, is_forked) == [False]


@pytest.mark.slow
def test_thread_counts_follow_the_runner_s_cpus(monkeypatch):
    config = small_ppo(1).env_runners(num_cpus_per_env_runner=2)
    seen = []
    for setting in "01":
        monkeypatch.setenv("RAY_WORKER_TEMPLATE", setting)
        with built(config) as algorithm:
            assert on_runners(algorithm, is_forked) == [setting == "1"]
            seen += on_runners(algorithm, surroundings)
    assert seen[0] == seen[1]
    assert seen[0]["variables"]["OMP_NUM_THREADS"] == "2"
