"""examples/starting_settings.py learns in few steps, as judged by the benchmark's own judge."""

import runpy
import sys

import pytest
import ray
from ray.rllib._distro import flavour
from scenarios.processes import ROOT, run_python

pytestmark = pytest.mark.environments("torch", "tf")

EXAMPLE = ROOT / "examples" / "starting_settings.py"
only_torch = pytest.mark.skipif(flavour.selected() != "torch", reason="These are for PyTorch")


@pytest.fixture
def bench(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "feedstock" / "bench")
    import time_to_learn

    yield time_to_learn
    del sys.modules["time_to_learn"], sys.modules["races"]


@pytest.mark.parametrize(
    ("algorithm", "task", "most_steps"),
    [
        ("PPO", "CartPole", 30_000),
        pytest.param("DQN", "CartPole", 30_000, marks=only_torch),
        pytest.param("SAC", "Pendulum", 25_000, marks=[only_torch, pytest.mark.slow]),
        pytest.param("PPO", "Pendulum", 100_000, marks=pytest.mark.slow),
    ],
)
def test_they_learn_with_no_cluster(bench, algorithm, task, most_steps):
    config = runpy.run_path(str(EXAMPLE))[algorithm.lower()]()
    judge = bench.with_rllib(bench.Race(algorithm, task, 600), 1, config)
    assert judge.task.goal in judge.reached and judge.steps < most_steps, judge.returns
    assert not ray.is_initialized()


@only_torch
def test_the_judge_takes_the_time_at_which_20_episodes_first_average_a_return(bench, monkeypatch):
    clock = iter(range(1000))
    monkeypatch.setattr(bench.time, "process_time", lambda: next(clock))
    judge = bench.Judge(bench.Race("PPO", "CartPole", 35))
    for total in [500] * 5 + [0] * 20 + [200] * 30:
        judge.episode_ended(total, 10)
    figures = judge.figures()
    # The 20th episode makes a mean of 125. By the limit, the 35th, it has not been higher.
    times = [figures[f"PPO CartPole CPU s to {level}"] for level in (108, 129, 195)]
    assert times == [20, 35, 35]
    assert (figures["PPO CartPole learned"], figures["PPO CartPole env steps"]) == (0, 350)


@pytest.mark.slow
def test_the_example_runs_as_a_script():
    printed = run_python(f"import runpy; runpy.run_path({str(EXAMPLE)!r}, run_name='__main__')")
    # Chance earns 22. The mean is of 100 episodes, which here is most of the run.
    assert max(float(line) for line in printed.splitlines()[-10:] if line[:1].isdigit()) > 90
