"""What tests that train have in common."""

import contextlib

import pytest


def raises(pattern):
    """Ray wraps the errors of its workers, so only the message is matched."""
    return pytest.raises(Exception, match=f"(?s){pattern}")


def start_ray(cpus=8):
    """By default with more CPUs than the machine, so that no actor stays pending."""
    import ray

    if not ray.is_initialized():
        ray.init(num_cpus=cpus, include_dashboard=False, object_store_memory=500 << 20)


@contextlib.contextmanager
def built(config):
    start_ray()
    algorithm = config.build_algo()
    try:
        yield algorithm
    finally:
        algorithm.stop()


def train_until(algorithm, target, iterations):
    """Train until the mean return reaches `target`; fail if it never does."""
    returns = []
    for _ in range(iterations):
        returns.append(algorithm.train().get("env_runners", {}).get("episode_return_mean"))
        if (returns[-1] or -float("inf")) >= target:
            return
    raise AssertionError(f"The return did not reach {target}: {returns}")
