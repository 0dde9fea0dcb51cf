"""Settings that learn small tasks quickly, in one process and with no cluster.

python starting_settings.py [ppo|dqn|sac] [ENV]

Copy the function that you need, and add `.environment(...)` to what it returns. `ppo()` works in
both flavours, and the other two are for PyTorch. They suit tasks whose observations are a few dozen
numbers. Images need larger networks, and so may a task that stays unsolved.
"""

import argparse

from ray.rllib.algorithms.dqn import DQNConfig
from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.algorithms.sac import SACConfig


def ppo() -> PPOConfig:
    config = PPOConfig()
    config.env_runners(
        num_env_runners=0,  # A remote runner costs more than a small task does.
        num_envs_per_env_runner=8,  # Eight actions cost about as much as one.
    )
    config.training(
        train_batch_size_per_learner=1024,  # The policy improves four times as often.
        minibatch_size=256,  # An update of a small network costs the same up to this size.
        num_epochs=8,  # The default 30 take most of the time, and add little.
        lr=5e-3,  # Few updates need large steps. The KL penalty keeps them safe.
        gamma=0.97,  # About 30 steps ahead. Raise it if your rewards come later than that.
        lambda_=0.95,  # The critic smooths the advantages, so a small batch is enough.
        clip_param=0.2,  # With large steps, the default 0.3 overshoots.
    )
    # ReLU, because tanh saturates when values or observations are far from 1.
    config.rl_module(model_config={"fcnet_hiddens": [64, 64], "fcnet_activation": "relu"})
    return config


def dqn() -> DQNConfig:
    config = DQNConfig()
    config.env_runners(
        num_envs_per_env_runner=4,  # Four actions cost about as much as one.
        rollout_fragment_length=6,  # One update for 24 steps, as updates take most of the time.
    )
    config.training(
        train_batch_size_per_learner=128,  # It costs little more than 32, and is less noisy.
        lr=3e-3,  # Few updates need large steps.
        n_step=5,  # A reward reaches five steps back at once.
        target_network_update_freq=200,  # Values spread only when the target is updated.
        epsilon=[(0, 1.0), (4000, 0.02)],  # Raise the 4,000 if rewards are hard to come by.
    )
    # Two layers of 64 in all. ReLU, because tanh saturates when values are far from 1.
    config.rl_module(
        model_config={"fcnet_hiddens": [64], "head_fcnet_hiddens": [64], "fcnet_activation": "relu"}
    )
    return config


def sac() -> SACConfig:
    config = SACConfig()
    config.env_runners(
        num_envs_per_env_runner=2,  # Two actions cost about as much as one.
        rollout_fragment_length=5,  # One update for 10 steps, as updates take most of the time.
    )
    config.training(
        train_batch_size_per_learner=128,  # Half the default, for half the arithmetic.
        actor_lr=3e-3,  # Few updates need large steps. The default is a hundredth of this.
        critic_lr=3e-3,
        alpha_lr=3e-3,
        tau=0.1,  # Values spread only as fast as the target follows.
        n_step=5,  # A reward reaches five steps back at once. No more than the fragment's length.
        gamma=0.97,  # About 30 steps ahead. Raise it if your rewards come later than that.
        initial_alpha=0.3,  # Less time goes by until the bonus for exploring has fallen.
        num_steps_sampled_before_learning_starts=500,  # Enough for a small task.
    )
    # The default critic has a hundred times as many weights.
    config.rl_module(
        model_config={
            "fcnet_hiddens": [64, 64],
            "critic_hiddens": [64, 64],
            "fcnet_activation": "relu",
        }
    )
    return config


if __name__ == "__main__":
    settings = {"ppo": ppo, "dqn": dqn, "sac": sac}
    parser = argparse.ArgumentParser(description="Train for 20 iterations, and print the returns.")
    parser.add_argument("algorithm", nargs="?", choices=settings, default="ppo")
    parser.add_argument("env", nargs="?", help="default: Pendulum-v1 for sac, or else CartPole-v1")
    options = parser.parse_args()
    env = options.env or ("Pendulum-v1" if options.algorithm == "sac" else "CartPole-v1")
    algorithm = settings[options.algorithm]().environment(env).build_algo()
    for _ in range(20):
        print(algorithm.train()["env_runners"].get("episode_return_mean", "No episode has ended."))
    algorithm.stop()
