"""training_loops.py LIBRARY NAME...: the cost of seeded training, on one thread.

The library is torch or tf2, for RLlib, or baselines. Each workload trains once before it is
timed, so that imports and caches do not count.
"""

from __future__ import annotations

import importlib.util
import json
import os
import sys
import time
from collections.abc import Callable
from typing import Any

from robot import Robot
from workloads import total_pss_mb

CONVOLUTIONS = [(32, 8, 4), (64, 4, 2), (64, 3, 1)]
CHEAP_84 = [[16, 8, 4], [32, 4, 2], [256, 11, 1, "valid"]]
WIDTHS, WARM_UP = [256, 256], 300
# Steps, epochs and minibatch.
ON_POLICY = {
    "ppo": (2048, 5, 128),
    "ppo-8-envs": (2048, 5, 128),
    "ppo-discrete": (2048, 5, 128),
    "ppo-camera": (512, 2, 64),
    "ppo-lstm": (1024, 2, 128),
    "ppo-84": (64, 1, 32),
    "ppo-84-cheap": (64, 1, 32),
}
# Steps, each with one update, and batch.
OFF_POLICY = {"sac": (10, 256), "sac-plain": (25, 256), "dqn": (100, 32)}
MODELS: dict[str, dict[str, Any]] = {
    "ppo-camera": {
        "conv_filters": [[*layer, "valid"] for layer in CONVOLUTIONS],
        "head_fcnet_hiddens": [512],
        "vf_share_layers": True,
    },
    "ppo-lstm": {"use_lstm": True, "max_seq_len": 20},
    "ppo-84-cheap": {"conv_filters": CHEAP_84},
    "sac-plain": {"fcnet_activation": "relu", "critic_hiddens": WIDTHS},
    "dqn": {"fcnet_activation": "relu"},
}


def env_config(name: str) -> dict[str, Any]:
    camera = 84 if "84" in name else 64 if "camera" in name else None
    return {"discrete": name in ("dqn", "ppo-discrete"), "camera": camera}


def rllib_config(name: str, framework: str = "torch") -> Any:
    from ray.rllib.algorithms import dqn, ppo, sac

    if name in ON_POLICY:
        steps, epochs, minibatch = ON_POLICY[name]
        config = ppo.PPOConfig().env_runners(num_envs_per_env_runner=8 if "8-envs" in name else 1)
        config.training(train_batch_size=steps, num_epochs=epochs, minibatch_size=minibatch)
    else:
        steps, batch = OFF_POLICY[name]
        plain_dqn = dqn.DQNConfig().training(double_q=False, dueling=False)
        config = plain_dqn if name == "dqn" else sac.SACConfig()
        config.reporting(min_sample_timesteps_per_iteration=steps)
        config.training(train_batch_size_per_learner=batch)
        config.training(num_steps_sampled_before_learning_starts=WARM_UP)
    if name in MODELS:
        config.rl_module(model_config=MODELS[name])
    if framework == "tf2":
        config.framework("tf2").api_stack(
            enable_rl_module_and_learner=False, enable_env_runner_and_connector_v2=False
        )
    # Stock Ray takes no images of bytes.
    floats = not importlib.util.find_spec("ray.rllib._distro")
    config.environment(Robot, env_config={**env_config(name), "floats": floats})
    config.env_runners(num_env_runners=0).reporting(min_time_s_per_iteration=0)
    return config.debugging(seed=0)


def rllib(name: str, framework: str) -> Callable[[], object]:
    algorithm = rllib_config(name, framework).build_algo()
    for _ in range(WARM_UP // OFF_POLICY[name][0] if name in OFF_POLICY else 0):
        algorithm.train()
    return lambda: algorithm.train()


def baselines(name: str) -> Callable[[], object]:
    import stable_baselines3 as library
    import torch

    class Eyes(library.common.torch_layers.BaseFeaturesExtractor):
        def __init__(self, space: Any) -> None:
            super().__init__(space, 64 * 4 * 4)
            self.layers, depth = torch.nn.Sequential(), 3
            for layer in CONVOLUTIONS:
                self.layers.extend([torch.nn.Conv2d(depth, *layer), torch.nn.ReLU()])
                depth = layer[0]

        def forward(self, image: Any) -> Any:
            return self.layers(image).flatten(1)

    envs = 8 if "8-envs" in name else 1
    env = library.common.vec_env.DummyVecEnv([lambda: Robot(env_config(name))] * envs)
    policy, network = "MlpPolicy", dict[str, Any](net_arch=WIDTHS)
    if name == "ppo-camera":
        policy = "CnnPolicy"
        network.update(features_extractor_class=Eyes, net_arch=[512], activation_fn=torch.nn.ReLU)
    if name in ON_POLICY:
        steps, epochs, minibatch = ON_POLICY[name]
        kind = library.PPO
        work = {"n_steps": steps // envs, "n_epochs": epochs, "batch_size": minibatch}
    else:
        steps, batch = OFF_POLICY[name]
        kind, work = library.SAC, {"batch_size": batch, "learning_starts": WARM_UP, "train_freq": 1}
        if name == "dqn":
            kind, work = library.DQN, dict(work, buffer_size=50_000, target_update_interval=500)
    model = kind(policy, env, policy_kwargs=network, seed=0, **work)
    if name in OFF_POLICY:
        model.learn(WARM_UP)
    return lambda: model.learn(steps, reset_num_timesteps=False)


def cpu_seconds(action: Callable[[], object]) -> float:
    started = time.process_time()
    action()
    return time.process_time() - started


def main(library: str, *names: str) -> dict[str, float]:
    figures = {}
    for name in names:
        train = baselines(name) if library == "baselines" else rllib(name, library)
        train()
        figures[f"{name} CPU s"] = min(cpu_seconds(train), cpu_seconds(train))
        if name == "ppo":  # The first, so nothing else is in memory yet.
            figures["ppo PSS MB"] = total_pss_mb()
    return figures


if __name__ == "__main__":
    os.environ["OMP_NUM_THREADS"] = "1"
    print("\nFIGURES", json.dumps(main(*sys.argv[1:])), flush=True)
