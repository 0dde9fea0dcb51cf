"""The statistics of NormalizeObservation and NormalizeReward: saved, restored and acted with."""

import contextlib
import pickle

import gymnasium as gym
import numpy as np
import pytest
import ray
import rllib_evaluate
import tree
from acting import assert_same_actions, refusal, returns, shake, steer
from gymnasium.wrappers import NormalizeObservation
from marks import slow_with_tensorflow
from ray.rllib._distro import flavour
from ray.rllib.algorithms.algorithm import Algorithm
from ray.rllib.algorithms.impala import IMPALAConfig
from ray.rllib.utils.checkpoints import convert_to_msgpack_checkpoint
from rllib_evaluate import PolicyError, sources
from scenarios import normalized_worlds as worlds
from scenarios.normalized_worlds import Normalized, envs_of, statistics, tiny
from scenarios.processes import run_on_stock
from scenarios.scored_worlds import Slider
from scenarios.tiny_configs import stopping
from small_runs import eventually, on_runners
from training import built

pytestmark = pytest.mark.environments("torch", "tf")

TORCH = flavour.selected() == "torch"
only_torch = pytest.mark.skipif(not TORCH, reason="TensorFlow has no new API stack")
both_stacks = pytest.mark.parametrize("old_stack", [False, True] if TORCH else [True])


def trained(config, folder):
    """Returns the statistics of each env."""
    with stopping(config.build_algo()) as algorithm:
        algorithm.train()
        shake(algorithm)
        algorithm.save(str(folder))
        return statistics(algorithm.env_runner) if config.env is Normalized else None


def pooled(rows):
    """The mean and the variance of all observations."""
    mean = np.average(rows[:, 1:3], 0, rows[:, 0])
    return mean, np.average(rows[:, 3:5] + (rows[:, 1:3] - mean) ** 2, 0, rows[:, 0])


def frozen_by_hand(rows):
    env = NormalizeObservation(Slider())
    (env.obs_rms.mean, env.obs_rms.var), env.update_running_mean = pooled(rows), False
    return env


def seeded(env):
    env.reset(seed=0)
    return env


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    folder = tmp_path_factory.mktemp("normalized")
    return folder, trained(tiny(Normalized, num_envs_per_env_runner=2), folder)


def test_a_restore_brings_back_each_envs_statistics(saved):
    folder, rows = saved
    assert rows[:, [0, 5]].min() > 15 and not np.allclose(rows[0], rows[1])
    with stopping(Algorithm.from_checkpoint(str(folder))) as algorithm:
        np.testing.assert_allclose(statistics(algorithm.env_runner), rows)
        algorithm.train()
        assert (statistics(algorithm.env_runner)[:, [0, 5]] > rows[:, [0, 5]] + 15).all()
    with stopping(tiny(Normalized).build_algo()) as with_one_env:
        with_one_env.restore(str(folder))
        (row,) = statistics(with_one_env.env_runner)
    np.testing.assert_allclose(row[:5], np.hstack([rows[:, 0].max(), *pooled(rows)]), 1e-5)


def test_an_actor_takes_raw_observations(saved):
    folder, rows = saved
    bare = sources.bare_actor(folder, None, None)
    expected = steer(bare, seeded(frozen_by_hand(rows)))
    assert not np.allclose(steer(bare, seeded(Slider())), expected, atol=0.1)
    assert_same_actions(steer(rllib_evaluate.load(folder), seeded(Slider())), expected)
    env = Normalized()
    assert_same_actions(steer(rllib_evaluate.load(folder, env=env), seeded(env)), expected)
    # The checkpoint's own environment also scales the rewards, by one number.
    ratios = np.divide(returns(folder, "--env", "Slider-v0"), returns(folder))
    assert ratios[0] == pytest.approx(ratios[1], 1e-4)
    assert ratios[0] == pytest.approx(np.sqrt(rows[:, 7].mean()), 0.5)


@both_stacks
def test_evaluation_has_the_statistics_of_training_and_keeps_them(old_stack):
    config = tiny(Normalized, old_stack, num_envs_per_env_runner=2)
    with stopping(
        config.evaluation(evaluation_interval=1, evaluation_duration=2).build_algo()
    ) as run:
        for _ in range(2):
            run.train()
            expected = np.hstack(pooled(statistics(run.env_runner)))
            for row in statistics(run.eval_env_runner):
                np.testing.assert_allclose(row[1:5], expected, 1e-5)


@slow_with_tensorflow
def test_evaluating_on_the_training_runner_leaves_its_statistics():
    with stopping(tiny(Normalized).evaluation(evaluation_duration=1).build_algo()) as algorithm:
        algorithm.train()
        before = statistics(algorithm.env_runner)
        algorithm.evaluate()
        np.testing.assert_array_equal(statistics(algorithm.env_runner), before)
        algorithm.train()
        assert statistics(algorithm.env_runner)[0, 0] > before[0, 0] + 30


@both_stacks
@slow_with_tensorflow
def test_an_env_that_fails_is_replaced_with_its_statistics(old_stack):
    config = tiny(worlds.Fragile, old_stack).fault_tolerance(restart_failed_sub_environments=True)
    with stopping(config.build_algo()) as algorithm:
        algorithm.train()
        (before,), (env,) = statistics(algorithm.env_runner), envs_of(algorithm.env_runner)
        env.is_broken = True
        algorithm.train()
        assert envs_of(algorithm.env_runner) != [env]
        assert statistics(algorithm.env_runner)[0, 0] > before[0] + 30


def counts(algorithm):
    return np.concatenate(on_runners(algorithm, statistics))[:, 0]


def restart(algorithm):
    """Kills the first runner while it is idle, and waits for Ray to bring it back."""
    actor = algorithm.env_runner_group._worker_manager.actors()[1]
    ray.get(actor.__ray_call__.remote(lambda runner: setattr(runner, "is_old", True)))
    ray.kill(actor, no_restart=False)

    def is_back():
        with contextlib.suppress(ray.exceptions.RayActorError):
            return not ray.get(actor.__ray_call__.remote(lambda it: hasattr(it, "is_old")))

    eventually(is_back)


@pytest.mark.parametrize(
    "runners", [pytest.param(1, marks=only_torch), pytest.param(2, marks=pytest.mark.slow)]
)
def test_remote_runners_are_saved_restored_and_restarted(runners, patient_ray, tmp_path):
    config = tiny(Normalized, num_env_runners=runners, num_envs_per_env_runner=2)
    config.env_runners(create_local_env_runner=TORCH)  # So that the driver has no env.
    with built(config.evaluation(evaluation_duration=1)) as algorithm:
        algorithm.train()
        algorithm.save(str(tmp_path))
        rows = np.concatenate(on_runners(algorithm, statistics))
        algorithm.train()
        algorithm.restore(str(tmp_path))
        np.testing.assert_array_equal(np.concatenate(on_runners(algorithm, statistics)), rows)
        assert np.isfinite(algorithm.evaluate()["env_runners"]["episode_return_mean"])
        restart(algorithm)
        algorithm.train()
        assert (counts(algorithm) > rows[:, 0] + 8).all()
    np.testing.assert_allclose(rllib_evaluate.load(tmp_path).scaling.mean, pooled(rows)[0], 1e-5)


@pytest.mark.slow
def test_impalas_runner_fails_and_a_remote_runner_evaluates_in_parallel(patient_ray):
    config = IMPALAConfig().environment(worlds.Fragile).env_runners(num_env_runners=1)
    config.training(train_batch_size=100).reporting(min_time_s_per_iteration=1)
    config.fault_tolerance(delay_between_env_runner_restarts_s=0)
    config.evaluation(evaluation_interval=1, evaluation_num_env_runners=1, evaluation_duration=1)
    with built(config.evaluation(evaluation_parallel_to_training=True)) as algorithm:
        algorithm.train()
        algorithm.evaluate()
        (lent,) = algorithm.eval_env_runner_group.foreach_env_runner(
            statistics, local_env_runner=False
        )
        assert lent[0, 0] > 100
        on_runners(algorithm, lambda runner: setattr(envs_of(runner)[0], "is_broken", True))
        eventually(lambda: algorithm.train() and algorithm._counters["total_num_restored_workers"])
        marks = on_runners(algorithm, lambda runner: runner._wrapper_statistics[0][0]["count"])
        assert marks[0] >= lent[0, 0]


@only_torch
@pytest.mark.parametrize(
    ("env", "mode"), [(Normalized, "async"), (worlds.NormalizedSliders, "vector_entry_point")]
)
def test_envs_in_other_processes_and_vector_wrappers(env, mode, tmp_path):
    def means(algorithm):
        vector = algorithm.env_runner.env
        found = vector.env.get_attr("obs_rms") if mode == "async" else [vector.env.env.env.obs_rms]
        return np.array([it.mean for it in found])

    config = tiny(env, num_envs_per_env_runner=2, gym_env_vectorize_mode=mode)
    with stopping(config.build_algo()) as algorithm:
        algorithm.train()
        algorithm.save(str(tmp_path))
        before = means(algorithm)
        algorithm.train()
        algorithm.restore(str(tmp_path))
        np.testing.assert_array_equal(means(algorithm), before)
    np.testing.assert_allclose(rllib_evaluate.load(tmp_path).scaling.mean, before.mean(0), 1e-5)
    ratios = np.divide(returns(tmp_path, "--env", "Slider-v0"), returns(tmp_path))
    assert ratios[0] == pytest.approx(ratios[1], 1e-4)


@pytest.mark.parametrize(
    ("env", "clips", "obstacle"),
    [
        (worlds.Clipped, False, "TransformObservation"),
        (worlds.Holder, True, "The environment"),
        (worlds.Holder, False, None),
    ],
)
@slow_with_tensorflow
def test_raw_observations_are_refused_if_more_happens_to_them(env, clips, obstacle, tmp_path):
    trained(tiny(env).environment(env_config={"clips": clips}), tmp_path)
    wrapped = env({"clips": clips})
    actions = steer(rllib_evaluate.load(tmp_path, env=wrapped), seeded(wrapped))
    assert np.isfinite(returns(tmp_path)).all()
    if obstacle:
        with pytest.raises(PolicyError, match=f"{obstacle} changes.*env=env"):
            rllib_evaluate.load(tmp_path)
        assert obstacle in refusal(tmp_path, "--env", "Slider-v0")
    else:
        assert_same_actions(steer(rllib_evaluate.load(tmp_path), seeded(Slider())), actions)


@slow_with_tensorflow
def test_each_agent_has_the_statistics_of_its_own_wrapper(tmp_path):
    config = tiny(worlds.Pair).multi_agent(policies={"p"}, policy_mapping_fn=lambda *_, **__: "p")
    trained(config, tmp_path)
    assert returns(tmp_path, "--env-config", '{"raw": true}') == pytest.approx(returns(tmp_path))
    means = [rllib_evaluate.load(tmp_path, agent=agent).scaling.mean[0] for agent in "ab"]
    assert means == pytest.approx([50, 150], abs=5)
    with pytest.raises(PolicyError, match="--agent one of: a, b"):
        rllib_evaluate.load(tmp_path)


@slow_with_tensorflow
def test_a_checkpoint_without_statistics_acts_as_before_until_it_trains(tmp_path):
    trained(tiny(Normalized), tmp_path / "old")
    file = tmp_path / "old/algorithm_state.pkl"
    state = pickle.loads(file.read_bytes())
    del state["wrapper_statistics"]
    file.write_bytes(ray.cloudpickle.dumps(state))
    with stopping(Algorithm.from_checkpoint(str(file.parent))) as algorithm:
        algorithm.save(str(tmp_path / "again"))
        algorithm.train()
        algorithm.save(str(tmp_path / "trained"))
    assert returns(tmp_path / "again") == returns(tmp_path / "old")
    means = [rllib_evaluate.load(tmp_path / name).scaling.mean for name in ("again", "trained")]
    assert means[0] is None and means[1][0] == pytest.approx(50, abs=5)


@only_torch
def test_handing_on_weights_alone_does_not_lose_the_statistics():
    with stopping(tiny(Normalized).build_algo()) as algorithm:
        algorithm.train()
        algorithm.set_state(algorithm.get_state(components="learner_group"))
        assert algorithm.get_state()["wrapper_statistics"]["0"][0][0]["count"] > 40


@pytest.mark.slow
def test_msgpack_holds_them(tmp_path):
    config = tiny(Normalized)
    config._use_msgpack_checkpoints = TORCH
    rows = trained(config, folder := tmp_path / "saved")
    if not TORCH:
        convert_to_msgpack_checkpoint(str(folder), str(folder := tmp_path / "packed"))
    np.testing.assert_allclose(rllib_evaluate.load(folder).scaling.mean, rows[0, 1:3])
    assert np.isfinite(returns(folder)).all()
    with stopping(config.build_algo()) as algorithm:
        algorithm.restore(str(folder))
        np.testing.assert_array_equal(statistics(algorithm.env_runner), rows)
        algorithm.train()


@pytest.mark.slow
def test_envs_that_are_actors(patient_ray, tmp_path):
    ray.tune.register_env("normalized", lambda _: NormalizeObservation(gym.make("CartPole-v1")))
    config = tiny("normalized", True, num_envs_per_env_runner=2, remote_worker_envs=True)
    with built(config.env_runners(remote_env_batch_wait_ms=1000)) as algorithm:
        algorithm.train()
        stored = algorithm.__getstate__()["wrapper_statistics"]["0"]
    assert len(stored) == 2 and sum(record[0]["count"] for record in stored) > 40


@only_torch
def test_keeping_them_does_not_change_a_seeded_run(monkeypatch):
    def weights():
        with stopping(tiny(worlds.Holder, num_envs_per_env_runner=2).build_algo()) as algorithm:
            for _ in range(3):
                algorithm.train()
                algorithm.get_state()
            return np.hstack([np.ravel(part) for part in tree.flatten(algorithm.get_weights())])

    kept = weights()
    monkeypatch.setattr("ray.rllib._distro.learning.normalizers.hooks._keeper", lambda _: None)
    np.testing.assert_array_equal(kept, weights())


RESUMING = """
import sys, ray
from ray.rllib.algorithms.algorithm import Algorithm

ray.init(num_cpus=2, include_dashboard=False)
print("iteration", Algorithm.from_checkpoint(sys.argv[1]).train()["training_iteration"])
"""


@only_torch
@pytest.mark.slow
def test_stock_ray_resumes_the_checkpoint(saved):
    assert "iteration 2" in run_on_stock(RESUMING, str(saved[0]))
