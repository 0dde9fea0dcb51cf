"""one_action.py train|rllib|onnxruntime FOLDER: one action of PPO's default network."""

from __future__ import annotations

import json
import os
import resource
import statistics
import sys
import timeit
from collections.abc import Callable
from pathlib import Path

import numpy as np

OBSERVATION = np.float32([[0.6, 0.8, -2]])


def train(folder: Path) -> None:
    import rllib_export
    from ray.rllib.algorithms.ppo import PPOConfig

    config = PPOConfig().environment("Pendulum-v1").env_runners(num_env_runners=0)
    algorithm = config.training(train_batch_size=128, num_epochs=1).build_algo()
    algorithm.train()
    rllib_export.export(algorithm.save_to_path(folder / "checkpoint"), folder / "policy.onnx")


def rllib(folder: Path) -> Callable[[], object]:
    """The least that a robot could run: the module alone, with no connector and no Ray."""
    import torch
    from ray.rllib.core.rl_module import RLModule

    torch.set_num_threads(1)
    saved = folder / "checkpoint/learner_group/learner/rl_module/default_policy"
    module = RLModule.from_checkpoint(saved, inference_only=True)

    def act() -> object:
        outputs = module.forward_inference({"obs": torch.from_numpy(OBSERVATION)})
        chosen = module.get_inference_action_dist_cls().from_logits(outputs["action_dist_inputs"])
        return np.clip(2 * chosen.to_deterministic().sample().numpy(), -2, 2)

    return act


def onnxruntime(folder: Path) -> Callable[[], object]:
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    from onnxruntime import InferenceSession, SessionOptions

    options = SessionOptions()
    options.intra_op_num_threads = 1
    session = InferenceSession(folder / "policy.onnx", options)
    return lambda: session.run(None, {"obs": OBSERVATION})


if __name__ == "__main__":
    act = globals()[sys.argv[1]](Path(sys.argv[2]))
    seconds = statistics.median(timeit.repeat(act, repeat=50, number=100)) / 100 if act else 0
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print("\nFIGURES", json.dumps({"microseconds": seconds * 1e6, "peak MB": peak}), flush=True)
