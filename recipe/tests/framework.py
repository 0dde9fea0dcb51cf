"""framework.py torch|tensorflow: it computes in a task, and the other is absent."""

import importlib
import sys
from importlib.util import find_spec

import ray
from training import start_ray

wanted = sys.argv[1]
(other,) = {"torch", "tensorflow"} - {wanted}
assert not find_spec(other)


@ray.remote
def dot_product():
    framework = importlib.import_module(wanted)
    return float(framework.matmul(framework.ones((1, 3)), framework.ones((3, 1)))[0, 0])


start_ray(cpus=1)
assert ray.get(dot_product.remote()) == 3.0
