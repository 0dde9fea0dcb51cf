"""A framework computes in a task, and the other one is absent. Choose a test by its id."""

from importlib.util import find_spec

import ray
from training import start_ray


def in_a_task(function):
    start_ray(cpus=1)
    return ray.get(ray.remote(function).remote())


def test_torch():
    def dot_product():
        import torch

        return float(torch.ones(3) @ torch.ones(3))

    assert not find_spec("tensorflow")
    assert in_a_task(dot_product) == 3.0


def test_tensorflow():
    def dot_product():
        import tensorflow as tf

        # Left alone, TensorFlow takes any GPU that it sees, even one that cannot compute.
        with tf.device("/CPU:0"):
            return float(tf.tensordot(tf.ones(3), tf.ones(3), axes=1))

    assert not find_spec("torch")
    assert in_a_task(dot_product) == 3.0
