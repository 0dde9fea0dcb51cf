"""probe.py RESULTS framework|ray FRAMEWORK [gpu]: the part that may crash.

Each stage appends what it found to RESULTS as soon as it ends.
"""

from __future__ import annotations

import json
import sys
import time
from collections.abc import Iterator
from typing import Any

Stages = Iterator[tuple[str, dict[str, Any]]]


def describe(framework: str) -> dict[str, Any]:
    if framework == "tf":
        import tensorflow as tf

        gpus = len(tf.config.list_physical_devices("GPU"))
        return {"name": "TensorFlow", "version": tf.__version__, "gpus": gpus}
    import torch

    gpus = torch.cuda.device_count() or int(torch.backends.mps.is_available())
    return {"name": "PyTorch", "version": torch.__version__, "gpus": gpus}


def framework_stages(framework: str) -> Stages:
    description = describe(framework)
    yield "framework", description
    if description["gpus"]:
        try_the_gpu(framework)


def try_the_gpu(framework: str) -> None:
    """A virtual Mac, or a Jetson with the wrong build, reports a GPU that cannot compute."""
    import numpy as np

    matrix = np.linspace(-1, 1, 64 * 64, dtype=np.float32).reshape(64, 64)
    if framework == "tf":
        import tensorflow as tf

        with tf.device("/GPU:0"):
            product = tf.tanh(tf.matmul(matrix, matrix) / 64).numpy()
    else:
        import torch

        on_gpu = torch.from_numpy(matrix).to("cuda" if torch.cuda.device_count() else "mps")
        product = torch.tanh(on_gpu @ on_gpu / 64).cpu().numpy()
    if not np.allclose(product, np.tanh(matrix @ matrix / 64), atol=1e-3):
        raise ArithmeticError("its matrix product differs from the CPU's")


def ray_stages(framework: str, with_gpu: bool) -> Stages:
    import ray

    def start(gpus: int | None = None) -> None:
        small = {"num_cpus": 1, "include_dashboard": False, "object_store_memory": 100 << 20}
        ray.init(address="local", num_gpus=gpus, **small)

    yield "ray_import", {"version": ray.__version__}
    start()
    if ray.get(ray.remote(lambda: 6 * 7).remote()) != 6 * 7:
        raise RuntimeError("A task returned a wrong result")
    counted = int(ray.cluster_resources().get("GPU", 0))
    yield "ray_start", {"gpus": counted}
    if with_gpu and not counted:
        # What the report will advise, so that the advice has been tried.
        ray.shutdown()
        start(gpus=1)
    if framework != "none":
        yield from training_stages(framework, with_gpu)
    ray.shutdown()


def training_stages(framework: str, with_gpu: bool) -> Stages:
    import numpy as np

    on_cpu, seconds = train(framework, gpus=0)
    yield "train_cpu", {"seconds": seconds}
    if not with_gpu:
        return
    # The first iteration pays for imports and compilation, so time the second.
    cpu_seconds = timed_iteration(on_cpu)
    weights = on_cpu.get_weights()
    expected = numbers(on_cpu, weights)
    on_cpu.stop()
    on_gpu, _ = train(framework, gpus=1)
    gpu_seconds = timed_iteration(on_gpu)
    actual = numbers(on_gpu, weights)
    difference = float(np.abs(actual - expected).max() / np.abs(expected).max())
    yield (
        "train_gpu",
        {
            "cpu_seconds": cpu_seconds,
            "gpu_seconds": gpu_seconds,
            "difference": difference if np.isfinite(difference) else None,
        },
    )


def train(framework: str, gpus: int) -> tuple[Any, float]:
    from ray.rllib.algorithms.ppo import PPOConfig

    config = PPOConfig().environment("CartPole-v1").env_runners(num_env_runners=1)
    config.training(train_batch_size=256, num_epochs=4)
    if framework == "torch":
        config.learners(num_gpus_per_learner=gpus)
    else:
        config.framework("tf2").resources(num_gpus=gpus)
        config.api_stack(
            enable_rl_module_and_learner=False, enable_env_runner_and_connector_v2=False
        )
    algorithm = config.build_algo()
    return algorithm, timed_iteration(algorithm)


def timed_iteration(algorithm: Any) -> float:
    started = time.perf_counter()
    if not algorithm.train().get("env_runners", {}).get("episode_return_mean", 0) > 0:
        raise RuntimeError("The env runner returned no episode")
    return time.perf_counter() - started


def numbers(algorithm: Any, weights: Any) -> Any:
    """The policy's outputs and gradients for `weights`, on the device that it trains on."""
    import numpy as np

    observations = np.linspace(-1, 1, 128, dtype=np.float32).reshape(32, 4)
    if algorithm.config.framework_str == "torch":
        import torch

        learner = algorithm.learner_group._learner
        learner.module.set_state(weights)
        module = learner.module["default_policy"]
        batch = {"obs": torch.from_numpy(observations).to(learner.device)}
        outputs = module.forward_train(batch)["action_dist_inputs"]
        gradients = torch.autograd.grad(
            outputs.square().mean(), list(module.parameters()), allow_unused=True
        )
        arrays = [t.detach().cpu().numpy() for t in (outputs, *gradients) if t is not None]
    else:
        import tensorflow as tf

        policy = algorithm.get_policy()
        policy.set_weights(weights["default_policy"])
        device = "/GPU:0" if algorithm.config.num_gpus else "/CPU:0"
        with tf.device(device), tf.GradientTape() as tape:
            outputs, _ = policy.model({"obs": tf.identity(observations)})
            loss = tf.reduce_mean(tf.square(outputs))
            gradients = tape.gradient(loss, policy.model.trainable_variables())
        arrays = [t.numpy() for t in (outputs, *gradients) if t is not None]
    return np.concatenate([array.ravel() for array in arrays])


def main(results: str, subject: str, framework: str, device: str = "cpu") -> None:
    stages = (
        ray_stages(framework, device == "gpu") if subject == "ray" else framework_stages(framework)
    )
    with open(results, "a") as file:
        try:
            for stage in stages:
                print(json.dumps(stage), file=file, flush=True)
        except Exception as error:
            text = f"{type(error).__name__}: {error}"[-600:]
            print(json.dumps(["error", {"text": text}]), file=file, flush=True)
            raise


if __name__ == "__main__":
    main(*sys.argv[1:])
