"""PPO on a Mac's GPU, or on the CPU where there is none. Needs ray-rllib-tf."""

import tensorflow as tf
from ray.rllib.algorithms.ppo import PPOConfig

algorithm = (
    PPOConfig()
    .environment("CartPole-v1")
    .env_runners(num_env_runners=1)
    .resources(num_gpus=1 if tf.config.list_physical_devices("GPU") else 0)
    .training(model={"fcnet_hiddens": [1024, 1024]}, minibatch_size=2000, num_epochs=4)
    .build_algo()
)
for _ in range(3):
    print(f"mean return {algorithm.train()['env_runners']['episode_return_mean']:.0f}")
print(f"trained on {algorithm.get_policy().model.variables()[0].device}")
algorithm.stop()
