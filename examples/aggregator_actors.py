"""APPO whose batches are built by aggregator actors. Needs ray-rllib-torch."""

import ray
from ray.rllib.algorithms.appo import APPOConfig

# Each env runner, learner and aggregator reserves a CPU. With fewer they would wait
# for ever, so tell Ray of four even on a smaller machine.
ray.init(num_cpus=4)

algorithm = (
    APPOConfig()
    .environment("CartPole-v1")
    .env_runners(num_env_runners=1, num_envs_per_env_runner=5)
    .learners(num_learners=1, num_aggregator_actors_per_learner=2)
    .training(train_batch_size_per_learner=250, lr=0.001)
    .rl_module(model_config={"fcnet_hiddens": [32, 32]})
    .reporting(min_time_s_per_iteration=3)
    .build_algo()
)
for _ in range(60):
    mean_return = algorithm.train()["env_runners"].get("episode_return_mean", 0)
    print(f"mean return {mean_return:.0f}")
    if mean_return >= 100:
        break
algorithm.stop()
