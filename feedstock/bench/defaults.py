"""defaults.py ours|stock [CASE...]: the return that each set of defaults reaches.

Both sides run on our packages, so that nothing differs but the defaults that we correct.
"""

from __future__ import annotations

import importlib
import json
import os
import statistics
import sys
from typing import Any, NamedTuple


class Case(NamedTuple):
    algorithm: str
    env: str
    steps: int
    settings: dict[str, Any]  # For `update_from_dict`. None of them may be a corrected default.
    model: dict[str, Any]
    envs: int = 8


SMALL = {"fcnet_hiddens": [64, 64]}
PPO = {"train_batch_size": 1000, "minibatch_size": 125, "num_epochs": 6, "lr": 3e-4}
SHORT_SIGHTED = {"gamma": 0.9, "lr": 1e-3}
V_TRACE = {"train_batch_size": 400}
DQN = {"lr": 2e-3, "train_batch_size": 64, "target_network_update_freq": 200}
SAC = {"actor_lr": 3e-3, "critic_lr": 3e-3, "alpha_lr": 3e-3, "tau": 0.05}
CASES = {
    "PPO CartPole": Case("PPO", "CartPole-v1", 20_000, PPO, SMALL),
    "PPO CartPole shared": Case(
        "PPO", "CartPole-v1", 20_000, PPO, SMALL | {"vf_share_layers": True}
    ),
    "PPO Pendulum": Case("PPO", "Pendulum-v1", 32_000, PPO | SHORT_SIGHTED | {"lambda_": 0.9}, {}),
    "PPO Hopper": Case("PPO", "Hopper-v5", 30_000, PPO | {"lambda_": 0.95}, SMALL),
    "IMPALA CartPole": Case("IMPALA", "CartPole-v1", 60_000, V_TRACE, {}),
    "IMPALA Pendulum": Case("IMPALA", "Pendulum-v1", 48_000, V_TRACE | SHORT_SIGHTED, {}),
    "APPO CartPole": Case("APPO", "CartPole-v1", 60_000, V_TRACE, SMALL),
    "APPO Pendulum": Case("APPO", "Pendulum-v1", 48_000, V_TRACE | SHORT_SIGHTED, {}),
    "DQN CartPole": Case("DQN", "CartPole-v1", 20_000, DQN, SMALL),
    "SAC Pendulum": Case(
        "SAC",
        "Pendulum-v1",
        10_000,
        SAC | {"train_batch_size_per_learner": 128},
        SMALL | {"fusionnet_hiddens": [64]},
        envs=4,
    ),
}


def make_config(case: Case, side: str) -> Any:
    from ray.rllib._distro.settings import defaults

    module = importlib.import_module(f"ray.rllib.algorithms.{case.algorithm.lower()}")
    config = getattr(module, f"{case.algorithm}Config")()
    if side == "stock":
        defaults.as_in_stock_ray(config)
    config.env_runners(num_env_runners=0, num_envs_per_env_runner=case.envs)
    config.reporting(min_time_s_per_iteration=0, min_sample_timesteps_per_iteration=500)
    if config.enable_rl_module_and_learner:
        config.learners(num_learners=0).rl_module(model_config=case.model)
    else:
        config.training(model=case.model)
    return config.update_from_dict(case.settings)


def final_return(case: Case, side: str, seed: int) -> float:
    """The mean over the episodes that ended in the last quarter of the run."""
    import gymnasium as gym

    steps, returns = 0, list[float]()

    class Counted(gym.wrappers.RecordEpisodeStatistics):  # type: ignore[misc]
        def __init__(self, _: Any = None) -> None:
            super().__init__(gym.make(case.env))

        def step(self, action: Any) -> Any:
            nonlocal steps
            steps += 1
            *result, info = super().step(action)
            if (episode := info.pop("episode", None)) and 0.75 < steps / case.steps <= 1:
                returns.append(float(episode["r"]))
            return *result, info

    algorithm = make_config(case, side).environment(Counted).debugging(seed=seed).build_algo()
    while steps < case.steps:
        algorithm.train()
    algorithm.stop()
    return statistics.fmean(returns)


def main(side: str, *names: str) -> dict[str, float]:
    seed = int(os.environ["SEED"])
    return {name: final_return(CASES[name], side, seed) for name in names or CASES}


if __name__ == "__main__":
    os.environ["OMP_NUM_THREADS"] = "1"
    print("\nFIGURES", json.dumps(main(*sys.argv[1:])), flush=True)
