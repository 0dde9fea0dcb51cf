"""learning.py ALGORITHM SEED: the return against env steps, on CartPole with a limit of 200."""

from __future__ import annotations

import json
import os
import statistics
import sys
from typing import Any

STEPS = {"APPO": 80_000, "IMPALA": 80_000, "DQN": 12_000, "PPO": 40_000}
POINTS = 8


def make_config(name: str) -> Any:
    from ray.rllib.algorithms import appo, dqn, impala, ppo

    if name == "DQN":
        config = dqn.DQNConfig().training(n_step=3, epsilon=[[0, 1.0], [6000, 0.05]], lr=1e-3)
        config.training(train_batch_size_per_learner=64, target_network_update_freq=60)
        config.training(dueling=False)
    elif name == "PPO":
        config = ppo.PPOConfig().training(train_batch_size_per_learner=1000, num_epochs=6, lr=3e-4)
    else:
        config = appo.APPOConfig() if name == "APPO" else impala.IMPALAConfig()
        config.learners(num_learners=0)
        config.training(train_batch_size_per_learner=400, vf_loss_coeff=0.05, lr=1e-3)
    config.environment("CartPole-v1", env_config={"max_episode_steps": 200})
    config.env_runners(num_env_runners=0, num_envs_per_env_runner=2 if name == "DQN" else 8)
    model = {"fcnet_hiddens": [64, 64], "vf_share_layers": False}
    config.rl_module(model_config=model | ({"fcnet_activation": "relu"} if name == "DQN" else {}))
    return config.reporting(min_time_s_per_iteration=0, min_sample_timesteps_per_iteration=500)


def main(name: str, seed: str) -> dict[str, float]:
    """The mean return of the episodes that ended in each eighth of the run."""
    returns: list[list[float]] = [[] for _ in range(POINTS)]
    steps, running = 0, dict[str, float]()

    def count(*, episode: Any, **_: Any) -> None:
        nonlocal steps
        steps += 1
        running[episode.id_] = running.get(episode.id_, 0) + float(episode.get_rewards(-1))
        if episode.is_done and steps < STEPS[name]:
            returns[steps * POINTS // STEPS[name]].append(running.pop(episode.id_))

    config = make_config(name).callbacks(on_episode_step=count).debugging(seed=int(seed))
    algorithm = config.build_algo()
    while steps < STEPS[name]:
        algorithm.train()
    algorithm.stop()
    ends = [(point + 1) * STEPS[name] // POINTS for point in range(POINTS)]
    return {f"{name} at {n}": statistics.fmean(it) for n, it in zip(ends, returns, strict=True)}


if __name__ == "__main__":
    os.environ["OMP_NUM_THREADS"] = "1"
    print("\nFIGURES", json.dumps(main(*sys.argv[1:])), flush=True)
