"""Steer the arm of small_board.py with its exported policy. It needs only onnxruntime.

python run_exported_policy.py [policy.onnx]
"""

import os
import sys

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # PyPI's build would report to its maker.

import numpy as np
import onnxruntime

file = sys.argv[1] if len(sys.argv) > 1 else "policy.onnx"
policy = onnxruntime.InferenceSession(file)

# Every input and output is a batch, here of one.
hand, goal, total = np.float32([[100, 400]]), np.float32([[350, 150]]), 0.0
for _ in range(20):
    (action,) = policy.run(["action"], {"obs.hand": hand, "obs.goal": goal})
    # On a robot, its motors and sensors take the place of this line.
    hand = np.clip(hand + action, 0, 500)
    distance = float(np.linalg.norm(hand - goal))
    total += 10 - distance / 25
print(f"{distance:.0f} mm from the goal")
print(f"return {total:.0f}")
