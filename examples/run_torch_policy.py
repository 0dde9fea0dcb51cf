"""Run a CartPole policy that torch.export saved, as commit 0403953's small_board.py did.

python run_torch_policy.py [policy.pt2]
"""

import sys

import gymnasium as gym
import torch

policy = torch.export.load(sys.argv[1] if len(sys.argv) > 1 else "policy.pt2").module()

# On a robot, its sensors and motors take the environment's place.
env = gym.make("CartPole-v1")
observation, _ = env.reset(seed=0)
total, done = 0.0, False
while not done:
    action = policy(torch.from_numpy(observation)[None]).item()
    observation, reward, terminated, truncated, _ = env.step(action)
    total, done = total + reward, terminated or truncated
print(f"return {total}")
