"""PPO with its learner on a Mac's GPU. Needs ray-rllib-torch."""

from ray.rllib.algorithms.ppo import PPOConfig

algorithm = (
    PPOConfig()
    .environment("CartPole-v1")
    .env_runners(num_env_runners=1)
    .learners(num_gpus_per_learner=1)
    # Wide layers and large minibatches are what a GPU is good at.
    .rl_module(model_config={"fcnet_hiddens": [1024, 1024]})
    .training(minibatch_size=2000, num_epochs=4)
    .build_algo()
)
for _ in range(3):
    print(f"mean return {algorithm.train()['env_runners']['episode_return_mean']:.0f}")
(device,) = algorithm.learner_group.foreach_learner(lambda learner: learner.device)
print(f"trained on {device.get()}")
algorithm.stop()
