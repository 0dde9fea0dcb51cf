"""Keeps TensorFlow policies off a GPU they were not given, or that computes wrongly.

TensorFlow prefers any GPU that it can see, and no variable can hide an Apple GPU.
"""

from __future__ import annotations

import functools
import inspect
import logging
from collections.abc import Callable
from typing import Any

import numpy as np
from ray.rllib._distro import flavour
from ray.rllib.utils.framework import try_import_tf
from ray.util.debug import log_once

logger = logging.getLogger(__name__)
_, tf, _ = try_import_tf()

_CPU, _GPU = "/CPU:0", "/GPU:0"


def policy_factory(
    policy_class: Callable[..., Any], config: dict[str, Any], worker_index: int
) -> Callable[..., Any]:
    """Returns what builds the policy. Call it outside any graph."""
    if flavour.selected() != "tf" or not tf.config.get_visible_devices("GPU"):
        return policy_class
    setting = "num_gpus_per_env_runner" if worker_index else "num_gpus"
    if config.get(setting) and not config.get("_fake_gpus"):
        if not _gpu_is_metal():
            return policy_class
        # The first process that uses the GPU speaks for all.
        speaks = worker_index == (0 if config.get("num_gpus") else 1)
        return _for_metal(policy_class, config, setting, speaks)
    if worker_index:
        try:
            # A remote env runner has its process to itself.
            tf.config.set_visible_devices([], "GPU")
            return policy_class
        except RuntimeError:
            pass  # Too late: something here has used TensorFlow already.
    return functools.partial(_build_on_cpu, policy_class, config["framework"] == "tf2")


def _for_metal(
    policy_class: Callable[..., Any], config: dict[str, Any], setting: str, speaks: bool
) -> Callable[..., Any]:
    if gpu_agrees_with_cpu(config["framework"] == "tf" or config.get("eager_tracing", False)):
        return policy_class
    eager_is_right = gpu_agrees_with_cpu(False)
    if eager_is_right and isinstance(policy_class, type) and "_traced" in policy_class.__name__:
        if speaks and log_once("untraced_on_metal"):
            logger.warning(
                "This Mac's GPU computes traced functions wrongly, so RLlib trains untraced. "
                f"That is slower, and {setting}=0 may be faster."
            )
        return policy_class.__bases__[0]
    way_out = ' use framework("tf2", eager_tracing=False), or' if eager_is_right else ""
    raise RuntimeError(
        "The Metal GPU and the CPU disagree on a small ReLU network, so "
        f"training there would be wrong. To go on,{way_out} set {setting}=0."
    )


def _build_on_cpu(policy_class: Callable[..., Any], eager: bool, *args: Any) -> Any:
    # A scope leaves the GPU to the user's own code, and to later algorithms.
    with tf.device(_CPU):
        policy = policy_class(*args)
    if eager:
        for name, _ in inspect.getmembers(type(policy), inspect.isfunction):
            if not name.startswith("_"):
                setattr(policy, name, _on_cpu(getattr(policy, name)))
    return policy


def _on_cpu(function: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(function)
    def scoped(*args: Any, **kwargs: Any) -> Any:
        with tf.device(_CPU):
            return function(*args, **kwargs)

    return scoped


def _gpu_is_metal() -> bool:
    gpu = tf.config.get_visible_devices("GPU")[0]
    return bool(tf.config.experimental.get_device_details(gpu).get("device_name") == "METAL")


@functools.cache
def gpu_agrees_with_cpu(traced: bool) -> bool:
    """Compares a forward and a backward pass through a dense ReLU network, and two draws."""
    random = np.random.default_rng(0)
    shapes = [(32, 8), (8, 16), (16,), (16, 4)]
    arrays = [random.normal(size=shape).astype(np.float32) for shape in shapes]

    # Traced apart from the backward pass, which would keep its layers from fusing.
    def forward(inputs: Any, hidden: Any, bias: Any, head: Any) -> Any:
        return tf.nn.relu(tf.nn.bias_add(inputs @ hidden, bias)) @ head

    def backward(*tensors: Any) -> Any:
        with tf.GradientTape() as tape:
            tape.watch(tensors)
            loss = tf.reduce_mean(tf.square(forward(*tensors)))
        return tape.gradient(loss, tensors)

    def results(device: str) -> list[Any]:
        wrap = tf.function if traced else lambda function: function
        with tf.device(device):
            tensors = [tf.identity(array) for array in arrays]
            # Metal has been reported to repeat its random numbers, which would end exploring.
            draw = wrap(lambda: tf.random.uniform([8], seed=1))  # Spares the program's own stream.
            repeats = float(np.array_equal(draw(), draw()))
            return [wrap(forward)(*tensors), *wrap(backward)(*tensors), repeats]

    return all(
        np.allclose(on_gpu, on_cpu, rtol=1e-2, atol=1e-2)
        for on_gpu, on_cpu in zip(results(_GPU), results(_CPU), strict=True)
    )
