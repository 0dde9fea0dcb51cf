"""Run in an environment with ray-rllib-torch, never activated."""

import os
import tempfile
from pathlib import Path

import aggregators
import gymnasium as gym
import pytest
from common import (
    OFFLINE,
    OLD_STACK,
    ROOT,
    algorithm_table,
    config_for,
    other_framework_is_never_imported,
    random_episodes,
    run_python,
    weights_move,
)
from ray.rllib.algorithms.appo import APPOConfig
from ray.rllib.algorithms.dqn import DQNConfig
from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.algorithms.sac import SACConfig
from training import built, raises, start_ray, train_until


@pytest.mark.slow
def test_ppo_learns():
    config = PPOConfig().environment("CartPole-v1").env_runners(num_env_runners=0)
    assert config.enable_rl_module_and_learner
    config.training(train_batch_size_per_learner=2000, num_epochs=6, lr=3e-4)
    with built(config) as algorithm:
        train_until(algorithm, 100, iterations=20)


def as_parquet(environment):
    import ray

    start_ray()
    rows = [
        {"eps_id": str(number), **{name: column[step] for name, column in episode.items()}}
        for number, episode in enumerate(random_episodes(environment, count=5))
        for step in range(len(episode["obs"]))
    ]
    folder = tempfile.mkdtemp(dir=Path.home())
    ray.data.from_items(rows, override_num_blocks=1).write_parquet(folder)
    return folder


def small_config(name):
    config = config_for(name, with_data=False).env_runners(num_env_runners=0)
    config.learners(num_learners=0).reporting(min_time_s_per_iteration=0)
    if name == "DreamerV3":
        return config.training(model_size="XS", batch_size_B=2, batch_length_T=8, training_ratio=16)
    if name in OFFLINE:
        env = gym.make(config.env)
        config.environment(observation_space=env.observation_space, action_space=env.action_space)
        config.offline_data(
            input_=as_parquet(config.env),
            dataset_num_iters_per_learner=2,
            map_batches_kwargs={"concurrency": 1},
        )
    if name == "CQL":
        config.training(lr=None)  # Upstream's default is the old API stack's.
    if name in ("DQN", "SAC", "TQC"):
        config.training(num_steps_sampled_before_learning_starts=64)
        config.reporting(min_sample_timesteps_per_iteration=16)
    return config.training(train_batch_size_per_learner=200 if name[-3:] == "PPO" else 64)


def test_online_algorithms_match_the_table():
    table = algorithm_table("ray-rllib-torch")
    assert all(table.values())
    for name in table.keys() - OFFLINE:
        weights_move(small_config(name))


@pytest.mark.slow
def test_offline_algorithms_match_the_table():
    for name in algorithm_table("ray-rllib-torch").keys() & OFFLINE:
        weights_move(small_config(name))


def test_old_stack_replay():
    for config, environment in ((DQNConfig(), "CartPole-v1"), (SACConfig(), "Pendulum-v1")):
        config.api_stack(**OLD_STACK).environment(environment)
        config.training(num_steps_sampled_before_learning_starts=64)
        config.reporting(min_sample_timesteps_per_iteration=64, min_time_s_per_iteration=0)
        recommended = {
            "type": "MultiAgentPrioritizedReplayBuffer",
            "prioritized_replay_alpha": 0.6,
            "prioritized_replay_beta": 0.4,
            "prioritized_replay_eps": 1e-6,
        }
        with raises(recommended["type"]):
            config.copy().validate()
        weights_move(config.training(replay_buffer_config=recommended))


def test_bad_aggregator_count():
    for count in (None, -1, 1.5):
        with raises("num_aggregator_actors_per_learner"):
            APPOConfig().learners(num_aggregator_actors_per_learner=count).validate()


@pytest.mark.slow
def test_impala_learns_with_two_aggregators_and_a_remote_learner():
    aggregators.learns("IMPALA", aggregators=2, learners=1)


@pytest.mark.slow
def test_every_other_aggregator_layout_learns():
    for name, count, learners in (
        ("APPO", 1, 1),
        ("APPO", 2, 0),
        ("APPO", 2, 1),
        ("IMPALA", 1, 0),
        ("IMPALA", 1, 1),
        ("IMPALA", 2, 0),
    ):
        aggregators.learns(name, count, learners)


def test_other_framework_stays_out():
    other_framework_is_never_imported("tensorflow", default="torch")
    with raises("Install ray-rllib-tf"):
        PPOConfig().framework("tf2").api_stack(**OLD_STACK).validate()


def test_the_variable_overrides_the_flavour():
    from ray.rllib.utils.framework import try_import_tf, try_import_torch

    try:
        os.environ["RLLIB_FRAMEWORK"] = "tf"
        assert PPOConfig().framework_str == "tf2"
        assert try_import_torch()[0] is None
        os.environ["RLLIB_FRAMEWORK"] = "any"
        assert PPOConfig().framework_str == "torch"
        with raises("Could not import TensorFlow"):
            try_import_tf(error=True)
        os.environ["RLLIB_FRAMEWORK"] = "jax"
        with raises("RLLIB_FRAMEWORK is 'jax'.*torch, tf or any"):
            PPOConfig()
    finally:
        del os.environ["RLLIB_FRAMEWORK"]


@pytest.mark.slow
def test_exported_policy_runs_without_ray():
    with tempfile.TemporaryDirectory() as folder:
        policy = f"{folder}/policy.pt2"
        run = "import runpy, sys; sys.argv.pop(0); runpy.run_path(sys.argv[0], None, '__main__')"
        run_python(run, str(ROOT / "examples/small_board.py"), policy)
        output = run_python(
            f"import sys; sys.modules['ray'] = None; {run}",
            str(ROOT / "examples/run_exported_policy.py"),
            policy,
        )
    assert float(output.split()[-1]) > 100, output
