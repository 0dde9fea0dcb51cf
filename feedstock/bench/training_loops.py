"""training_loops.py rllib|baselines|bare: CPU seconds of seeded training, on one thread.

Each trains once before it is timed, so that imports and caches do not count.
"""

from __future__ import annotations

import importlib
import json
import os
import sys
import time
from collections.abc import Callable
from typing import Any

# PPO's work, the same in all three: two networks of 256 x 256, on CartPole.
STEPS, EPOCHS, MINIBATCH, WIDTH = 2000, 4, 128, 256


def cpu_seconds(action: Callable[[], object]) -> float:
    started = time.process_time()
    action()
    return time.process_time() - started


def rllib() -> dict[str, float]:
    import numpy as np
    import ray
    from ray.rllib.algorithms.dqn import DQNConfig
    from ray.rllib.algorithms.ppo import PPOConfig
    from ray.rllib.algorithms.sac import SACConfig

    def ppo(envs: int) -> Any:
        config = PPOConfig().environment("CartPole-v1").env_runners(num_envs_per_env_runner=envs)
        return config.training(train_batch_size=STEPS, minibatch_size=MINIBATCH, num_epochs=EPOCHS)

    def off_policy(config: Any, env: str, steps: int) -> Any:
        config.environment(env).training(num_steps_sampled_before_learning_starts=steps - 10)
        return config.reporting(min_sample_timesteps_per_iteration=steps)

    configs = {
        "PPO": ppo(1),
        "DQN": off_policy(DQNConfig(), "CartPole-v1", 100),
        "SAC": off_policy(SACConfig(), "Pendulum-v1", 20),
        "PPO with 8 envs": ppo(8),
    }
    ray.init(num_cpus=0, include_dashboard=False)
    figures = {}
    for name, config in configs.items():
        config.env_runners(num_env_runners=0).reporting(min_time_s_per_iteration=0)
        algorithm = config.debugging(seed=0).build_algo()
        if algorithm.local_replay_buffer is not None:  # Stock Ray does not seed it.
            algorithm.local_replay_buffer.rng = np.random.default_rng(0)
            algorithm.train()
        else:
            episodes = algorithm.env_runner.sample(num_timesteps=MINIBATCH)
            algorithm.learner_group.update(episodes=episodes)
        figures[f"{name} CPU s"] = cpu_seconds(algorithm.train)
        algorithm.stop()
    return figures


def baselines() -> dict[str, float]:
    model = importlib.import_module("stable_baselines3").PPO(
        "MlpPolicy",
        "CartPole-v1",
        n_steps=STEPS,
        batch_size=MINIBATCH,
        n_epochs=EPOCHS,
        policy_kwargs={"net_arch": [WIDTH, WIDTH]},
        seed=0,
    )
    model.learn(STEPS)
    return {"PPO CPU s": cpu_seconds(lambda: model.learn(STEPS))}


def bare() -> dict[str, float]:
    """PPO with nothing around it: no metrics, callbacks, connectors or episode objects."""
    import gymnasium
    import torch
    from torch.nn import Linear, Sequential, Tanh

    torch.manual_seed(0)
    policy, critic = (
        Sequential(Linear(4, WIDTH), Tanh(), Linear(WIDTH, WIDTH), Tanh(), Linear(WIDTH, outputs))
        for outputs in (2, 1)
    )
    optimizer = torch.optim.Adam([*policy.parameters(), *critic.parameters()], 5e-5)
    env = gymnasium.make("CartPole-v1")

    def sample() -> tuple[Any, ...]:
        seen, actions, returns, ends = [], [], [], []
        observation, _ = env.reset(seed=0)
        for _ in range(STEPS):
            seen.append(torch.from_numpy(observation))
            actions.append(policy(seen[-1]).softmax(-1).multinomial(1))
            observation, reward, terminated, truncated, _ = env.step(actions[-1].item())
            returns.append(reward)
            ends.append(terminated or truncated)
            if ends[-1]:
                observation, _ = env.reset()
        for step in reversed(range(STEPS - 1)):
            returns[step] += 0 if ends[step] else 0.99 * returns[step + 1]
        return torch.stack(seen), torch.stack(actions), torch.tensor(returns).unsqueeze(1)

    def train() -> None:
        with torch.no_grad():
            seen, actions, returns = sample()
            before = policy(seen).log_softmax(-1).gather(1, actions)
            advantages = returns - critic(seen)
            advantages = (advantages - advantages.mean()) / advantages.std()
        for _ in range(EPOCHS):
            for rows in torch.randperm(STEPS).split(MINIBATCH):
                now = policy(seen[rows]).log_softmax(-1).gather(1, actions[rows])
                ratio, advantage = (now - before[rows]).exp(), advantages[rows]
                gain = torch.min(ratio * advantage, ratio.clamp(0.7, 1.3) * advantage)
                optimizer.zero_grad()
                ((critic(seen[rows]) - returns[rows]).square() - gain).mean().backward()
                optimizer.step()

    train()
    return {"PPO CPU s": cpu_seconds(train)}


if __name__ == "__main__":
    os.environ["OMP_NUM_THREADS"] = "1"
    print("\nFIGURES", json.dumps(globals()[sys.argv[1]]()), flush=True)
