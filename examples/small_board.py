"""Train PPO within 2 GB of memory, and export the policy. Needs ray-rllib-torch.

python small_board.py [policy.pt2]
"""

import sys

import ray
import torch
from ray.rllib.algorithms.ppo import PPOConfig


class Policy(torch.nn.Module):
    """Observations in, the likeliest actions out."""

    def __init__(self, module: torch.nn.Module) -> None:
        super().__init__()
        self.module = module

    def forward(self, observations: torch.Tensor) -> torch.Tensor:
        outputs = self.module.forward_inference({"obs": observations})
        return outputs["action_dist_inputs"].argmax(dim=-1)


# Ray starts one idle worker for each CPU, and reserves 30% of memory for objects.
ray.init(num_cpus=1, object_store_memory=100 * 2**20, include_dashboard=False)

algorithm = (
    PPOConfig()
    .environment("CartPole-v1")
    .env_runners(num_env_runners=1, sample_timeout_s=300)
    .training(train_batch_size_per_learner=2000, num_epochs=6, lr=0.001)
    .rl_module(model_config={"fcnet_hiddens": [64, 64]})
    .build_algo()
)
for _ in range(30):
    mean_return = algorithm.train()["env_runners"]["episode_return_mean"]
    print(f"mean return {mean_return:.0f}")
    if mean_return >= 120:
        break

exported = torch.export.export(Policy(algorithm.get_module()), (torch.zeros(1, 4),))
torch.export.save(exported, sys.argv[1] if len(sys.argv) > 1 else "policy.pt2")
algorithm.stop()
