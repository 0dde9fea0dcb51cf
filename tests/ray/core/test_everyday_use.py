"""What a researcher meets around training: paths, Tune's table, wrappers."""

from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from ray import tune
from ray.rllib.algorithms.algorithm import Algorithm
from ray.rllib.env.wrappers.pettingzoo_env import ParallelPettingZooEnv, PettingZooEnv
from scenarios.processes import run_python
from small_runs import small_ppo
from training import built

pytestmark = pytest.mark.environments("torch", "tf")


def test_relative_paths(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with built(small_ppo(0)) as algorithm:
        algorithm.train()
        algorithm.save("run 12:30")
        algorithm.train()
        algorithm.restore("run 12:30")
        assert algorithm.iteration == 1
        if algorithm.config.enable_rl_module_and_learner:
            algorithm.train()
            assert algorithm.save_to_path(Path("a/b")) == str(tmp_path / "a/b")
            algorithm.train()
            algorithm.restore_from_path("a/b")
            assert algorithm.iteration == 2
    for name in ("./run 12:30", tune.Checkpoint("run 12:30")):
        restored = Algorithm.from_checkpoint(name)
        assert restored.iteration == 1
        restored.stop()


TUNE = """
    import os, sys, ray
    from ray import tune

    def report(_):
        tune.report({"env_runners": {"episode_return_mean": 123.25}})

    ray.init(num_cpus=1, include_dashboard=False)
    os.chdir(sys.argv[1])
    twice = tune.TuneConfig(num_samples=2, reuse_actors=True)
    tune.Tuner(report, tune_config=twice, run_config=tune.RunConfig("run", sys.argv[2])).fit()
    assert len(tune.Tuner.restore(f"{sys.argv[2]}/run", report).get_results()) == 2
"""


@pytest.mark.slow
def test_tune_stores_under_a_relative_path(tmp_path):
    run_python(TUNE, tmp_path, "results")
    assert len(list(tmp_path.glob("results/run/*/result.json"))) == 2


def test_tunes_table_shows_the_return(tmp_path):
    printed = run_python(TUNE, tmp_path, tmp_path)
    header = [line for line in printed.splitlines() if "Trial name" in line][-1]
    assert "return" in header and "123.25" in printed.rpartition(header)[2], (
        "no column for the return"
    )


def test_naming_an_algorithm_to_tune_raises_no_alarm():
    assert "WARN" not in run_python("import ray.tune.registry as r; r.get_trainable_cls('PPO')")


def test_a_name_with_a_dotted_module():
    with built(small_ppo(0).environment("scenarios.scored_worlds:Slider-v0")) as algorithm:
        assert algorithm.train()["env_runners"]["episode_len_mean"] == 5


class Zoo:
    """As much of a PettingZoo environment as the wrappers use."""

    agents = possible_agents = ("a",)
    render_mode = "rgb_array"

    def observation_space(self, agent):
        return gym.spaces.Discrete(2)

    action_space = observation_space

    def reset(self, seed=None, options=None):
        return {"a": 0}, {"a": {}}

    def render(self):
        return np.ones((4, 4, 3), np.uint8)


@pytest.mark.parametrize("wrapper", [PettingZooEnv, ParallelPettingZooEnv])
def test_pettingzoos_wrappers_render(wrapper):
    assert wrapper(Zoo()).render().sum() == 48
