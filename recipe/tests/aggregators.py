"""APPO or IMPALA learns CartPole through aggregator actors."""

from ray.rllib.algorithms.appo import APPOConfig
from ray.rllib.algorithms.impala import IMPALAConfig
from training import built, train_until


def learns(algorithm_name, aggregators, learners):
    config = (
        {"APPO": APPOConfig, "IMPALA": IMPALAConfig}[algorithm_name]()
        .environment("CartPole-v1")
        .env_runners(num_env_runners=1, num_envs_per_env_runner=5)
        .learners(num_learners=learners, num_aggregator_actors_per_learner=aggregators)
        .training(train_batch_size_per_learner=250, lr=0.001)
        .rl_module(model_config={"fcnet_hiddens": [32, 32]})
        .reporting(min_time_s_per_iteration=1)
    )
    with built(config) as algorithm:
        # A random policy's return is about 22.
        train_until(algorithm, 60, iterations=180)
        assert algorithm._aggregator_actor_manager.num_healthy_actors() == aggregators
