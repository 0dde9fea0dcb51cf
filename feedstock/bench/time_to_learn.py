"""time_to_learn.py CONTENDER ALGORITHM TASK LIMIT: the CPU time until a task is learned.

The contender is `ours`, with examples/starting_settings.py, `baselines`, with its own defaults, or
`baselines-alike`, with our settings. The time includes building the algorithm, but no import.
"""

from __future__ import annotations

import json
import os
import runpy
import statistics
import sys
import time
from collections import deque
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
from races import EPISODES, TASKS, Race

SETTINGS = Path(__file__).parents[2] / "examples" / "starting_settings.py"
# Stable-Baselines3's DQN explores for a share of the steps that it is asked for.
STEPS_ASKED = 100_000


class Judge:
    """Watches the training episodes from inside the envs, so that it judges all libraries alike."""

    def __init__(self, race: Race) -> None:
        self.race, self.task = race, TASKS[race.task]
        self.returns: deque[float] = deque(maxlen=EPISODES)
        self.reached: dict[int, float] = {}
        self.steps, self.over = 0, False
        self.started = time.process_time()

    def make_env(self) -> gym.Env:
        env = gym.make(self.task.env)
        if count := self.task.choices:
            actions = np.linspace(env.action_space.low, env.action_space.high, count)
            env = gym.wrappers.TransformAction(env, actions.__getitem__, gym.spaces.Discrete(count))
        return Watched(env, self)

    def episode_ended(self, total: float, steps: int) -> None:
        if self.over:
            return
        seconds = time.process_time() - self.started
        self.returns.append(total)
        self.steps += steps
        if len(self.returns) == EPISODES and seconds < self.race.limit:
            mean = statistics.fmean(self.returns)
            for level in self.task.levels():
                if mean >= level:
                    self.reached.setdefault(level, seconds)
        self.over = self.task.goal in self.reached or seconds >= self.race.limit

    def figures(self) -> dict[str, float]:
        """A return that was never reached counts with the limit, which is less than the truth."""
        race, times = (
            self.race,
            [self.reached.get(it, self.race.limit) for it in self.task.levels()],
        )
        curve = zip(self.task.levels(), times, strict=True)
        return {
            f"{race} CPU s": times[-1],
            f"{race} learned": float(self.task.goal in self.reached),
            f"{race} env steps": self.steps,
            **{f"{race} CPU s to {level}": seconds for level, seconds in curve},
        }


class Watched(gym.Wrapper):
    def __init__(self, env: gym.Env, judge: Judge) -> None:
        super().__init__(env)
        self.judge, self.total, self.steps = judge, 0.0, 0

    def reset(self, **options: Any) -> Any:
        self.total, self.steps = 0.0, 0
        return super().reset(**options)

    def step(self, action: Any) -> Any:
        _, reward, terminated, truncated, _ = result = super().step(action)
        self.total, self.steps = self.total + float(reward), self.steps + 1
        if terminated or truncated:
            self.judge.episode_ended(self.total, self.steps)
        return result


def with_rllib(race: Race, seed: int, config: Any) -> Judge:
    judge = Judge(race)

    class Env(gym.Wrapper):
        def __init__(self, _: Any = None) -> None:
            super().__init__(judge.make_env())

    algorithm = config.environment(Env).debugging(seed=seed).build_algo()
    while not judge.over:
        algorithm.train()
    algorithm.stop()
    return judge


def with_baselines(race: Race, seed: int, envs: int = 1, **settings: Any) -> Judge:
    import stable_baselines3 as library

    judge = Judge(race)
    env = library.common.vec_env.DummyVecEnv([judge.make_env] * envs)
    model = getattr(library, race.algorithm)("MlpPolicy", env, seed=seed, **settings)
    while not judge.over:
        model.learn(STEPS_ASKED, lambda *_: not judge.over, reset_num_timesteps=False)
    return judge


def for_baselines(algorithm: str, config: Any) -> dict[str, Any]:
    """The same settings, as far as Stable-Baselines3 has them."""
    import torch

    envs, model = config.num_envs_per_env_runner, config.model_config
    activation = {"tanh": torch.nn.Tanh, "relu": torch.nn.ReLU}[model["fcnet_activation"]]
    network = {"net_arch": model["fcnet_hiddens"], "activation_fn": activation}
    settings = {"envs": envs, "gamma": config.gamma, "policy_kwargs": network}
    if algorithm == "PPO":
        return settings | {
            "learning_rate": config.lr,
            "n_steps": config.total_train_batch_size // envs,
            "batch_size": config.minibatch_size,
            "n_epochs": config.num_epochs,
            "gae_lambda": config.lambda_,
            "clip_range": config.clip_param,
        }
    settings |= {
        "batch_size": config.total_train_batch_size,
        "train_freq": config.get_rollout_fragment_length(),
        "learning_starts": config.num_steps_sampled_before_learning_starts,
        "n_steps": config.n_step,
        "tau": config.tau,
    }
    if algorithm == "SAC":
        network["net_arch"] = {"pi": model["fcnet_hiddens"], "qf": model["critic_hiddens"]}
        return settings | {
            "learning_rate": config.critic_lr,
            "ent_coef": f"auto_{config.initial_alpha}",
        }
    network["net_arch"] = [*model["fcnet_hiddens"], *model["head_fcnet_hiddens"]]
    steps, epsilon = config.epsilon[-1]
    return settings | {
        "learning_rate": config.lr,
        "target_update_interval": config.target_network_update_freq,
        "exploration_fraction": steps / STEPS_ASKED,
        "exploration_final_eps": epsilon,
    }


def main(contender: str, algorithm: str, task: str, limit: str) -> dict[str, float]:
    race, seed = Race(algorithm, task, int(limit)), int(os.environ["SEED"])
    if contender == "baselines":
        return with_baselines(race, seed).figures()
    config = runpy.run_path(str(SETTINGS))[algorithm.lower()]()
    if contender == "ours":
        return with_rllib(race, seed, config).figures()
    return with_baselines(race, seed, **for_baselines(algorithm, config)).figures()


if __name__ == "__main__":
    os.environ["OMP_NUM_THREADS"] = "1"
    print("\nFIGURES", json.dumps(main(*sys.argv[1:])), flush=True)
