"""Run in an environment with ray-rllib-torch, never activated."""

import ast
import os
import re

import aggregators
import pytest
from ray.rllib.algorithms.appo import APPOConfig
from ray.rllib.algorithms.dqn import DQNConfig
from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.algorithms.sac import SACConfig
from scenarios import new_stack_driver
from scenarios.case_table import Case
from scenarios.default_configs import OFFLINE, OLD_STACK, weights_move
from scenarios.processes import other_framework_is_never_imported
from training import built, raises, train_until

pytestmark = pytest.mark.environments("torch")


@pytest.mark.slow
def test_ppo_learns():
    config = PPOConfig().environment("CartPole-v1").env_runners(num_env_runners=0)
    assert config.enable_rl_module_and_learner
    config.training(train_batch_size_per_learner=2000, num_epochs=6, lr=3e-4)
    with built(config) as algorithm:
        train_until(algorithm, 100, iterations=20)


@pytest.mark.slow
@pytest.mark.parametrize("name", sorted(OFFLINE))
def test_offline_algorithms_train_through_ray_data(name):
    """They do when they are asked to stream, or to read as stock Ray does."""
    case = Case(name, "torch", "float32", "float32")
    config = new_stack_driver.config(case).evaluation(evaluation_interval=None)
    config.environment(observation_space=case.observation_space, action_space=case.action_space)
    config.update_from_dict({"input_units": "stock"}).offline_data(
        dataset_num_iters_per_learner=1 if name == "CQL" else 2,
        input_read_method_kwargs={"override_num_blocks": 1},
        map_batches_kwargs={"concurrency": 1},
    )
    weights_move(config)


def test_aggregator_actors_are_refused_where_unused():
    for config in (PPOConfig(), DQNConfig(), SACConfig()):
        with raises("Only APPO and IMPALA.*num_aggregator_actors_per_learner=0"):
            config.learners(num_aggregator_actors_per_learner=1).validate()


def test_unflattened_observations_are_refused_with_the_connector():
    cases = [Case("PPO", "torch", name) for name in ("dict", "tuple", "discrete", "scalar")]
    cases += [Case("DQN", "torch", "multibinary"), Case("DreamerV3", "torch", "dict")]
    cases += [Case("PPO", "torch", "dict", team=True, remote=True)]
    for case in cases:
        config = case.base_config()
        with raises(r"env_to_module_connector=lambda \*_: FlattenObservations"), built(config):
            pass


def test_an_unfit_replay_buffer_is_refused_with_one_that_trains():
    for case in (Case("DQN", "torch", lstm=True), Case("SAC", "torch", team=True)):
        config = new_stack_driver.config(case)
        config.replay_buffer_config = type(config)().replay_buffer_config
        with raises("replay_buffer_config=") as refusal:
            config.validate()
        advice = re.search(r"replay_buffer_config=(\{.*\})", str(refusal.value))[1]
        weights_move(config.training(replay_buffer_config=ast.literal_eval(advice)))


def test_methods_of_the_old_api_stack_name_their_successors(tmp_path):
    with built(new_stack_driver.config(Case("PPO", "torch"))) as algorithm:
        with raises(r"rllib_evaluate.load.*forward_inference.*skips the connectors"):
            algorithm.compute_single_action([2.0, 3.0, 4.0])
        with raises("save_to_path"):
            algorithm.export_policy_model(str(tmp_path))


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
