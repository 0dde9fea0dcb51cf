"""Train an arm to reach a goal within 2 GB of memory, and export the policy for a robot.

python small_board.py [policy.onnx]

It needs ray-rllib-torch and ray-rllib-export, and keeps its checkpoint in policy-checkpoint/.
"""

import sys
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
import ray
import rllib_export
from gymnasium.spaces import Box, Dict
from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.connectors.env_to_module import FlattenObservations, MeanStdFilter


class Reach(gym.Env):
    """A hand on a table, in millimetres. It earns up to 10 a step for being near the goal."""

    observation_space = Dict(hand=Box(0, 500, (2,)), goal=Box(0, 500, (2,)))
    action_space = Box(-50, 50, (2,))

    def __init__(self, config: object = None) -> None:
        self.steps = 0

    def reset(self, *, seed: int | None = None, options: object = None) -> tuple[Any, ...]:
        super().reset(seed=seed)
        self.hand, self.goal = np.float32(self.np_random.uniform(50, 450, (2, 2)))
        self.steps = 0
        return {"hand": self.hand, "goal": self.goal}, {}

    def step(self, action: Any) -> tuple[Any, ...]:
        self.hand = np.clip(self.hand + action, 0, 500)
        self.steps += 1
        reward = 10 - float(np.linalg.norm(self.hand - self.goal)) / 25
        return {"hand": self.hand, "goal": self.goal}, reward, False, self.steps == 20, {}


# Ray starts one idle worker for each CPU, and reserves 30% of memory for objects.
ray.init(num_cpus=1, object_store_memory=100 * 2**20, include_dashboard=False)

algorithm = (
    PPOConfig()
    .environment(Reach)
    .env_runners(num_env_runners=1, num_envs_per_env_runner=8)
    .env_runners(env_to_module_connector=lambda *_: [FlattenObservations(), MeanStdFilter()])
    .training(train_batch_size_per_learner=2000, num_epochs=6, lr=0.002, gamma=0.7)
    .rl_module(model_config={"fcnet_hiddens": [64, 64]})
    .build_algo()
)
for _ in range(30):
    mean_return = algorithm.train()["env_runners"]["episode_return_mean"]
    print(f"mean return {mean_return:.0f}")
    if mean_return >= 150:
        break

file = Path(sys.argv[1] if len(sys.argv) > 1 else "policy.onnx").resolve()
checkpoint = algorithm.save_to_path(file.with_name(f"{file.stem}-checkpoint"))
algorithm.stop()
# The same as the command `rllib-export policy-checkpoint policy.onnx`.
print(rllib_export.export(checkpoint, file))
