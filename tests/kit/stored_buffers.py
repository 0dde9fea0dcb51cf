"""Checks that a replay buffer goes through a checkpoint whole, and in little memory."""

import contextlib
import gc
import random
import tracemalloc

from ray.rllib.algorithms.algorithm import Algorithm
from replaying import config_with, drawn, fill

SENSORS, IMAGE = (17,), (32, 32, 3)


@contextlib.contextmanager
def building():
    """Yields a function that builds algorithms, and stops them all in the end."""
    with contextlib.ExitStack() as stack:

        def one(kind, capacity=64, checkpoint=None, **settings):
            if checkpoint:
                algorithm = Algorithm.from_checkpoint(str(checkpoint))
            else:
                config = config_with(kind, capacity).training(store_buffer_in_checkpoints=True)
                algorithm = config.update_from_dict(settings).build_algo()
            stack.callback(algorithm.stop)
            return algorithm

        yield one


def future(algorithm, kind):
    """The next draws, also once new steps have evicted some."""
    buffer = algorithm.local_replay_buffer
    random.seed(0)  # The old stack draws from it.
    first = [len(buffer), drawn(buffer, kind), drawn(buffer, kind)]
    fill(buffer, kind, 30, (2,), length=10, seed=5)
    return [*first, len(buffer), drawn(buffer, kind)]


def filled(algorithm, kind, seed=0):
    fill(algorithm.local_replay_buffer, kind, 100, (2,), length=10, seed=seed)
    return algorithm


def traced(action):
    """By how many bytes the memory has grown after `action`, and at its peak."""
    gc.collect()
    tracemalloc.reset_peak()
    before = tracemalloc.get_traced_memory()[0]
    action()
    return [level - before for level in tracemalloc.get_traced_memory()]


def check_memory(algorithm, kind, steps, shape, length, folder):
    algorithm.save(str(folder))  # So that all is imported.
    algorithm.restore(str(folder))
    buffer = algorithm.local_replay_buffer
    tracemalloc.start()
    try:
        size, _ = traced(lambda: fill(buffer, kind, steps, shape, length))
        for action in (algorithm.save, algorithm.restore):
            _, extra = traced(lambda action=action: action(str(folder)))
            assert extra < size / 2, f"{action.__name__} took {extra / size:.1f} times its size"
    finally:
        tracemalloc.stop()
    assert len(buffer) == steps


def check_whole(kind, build, tmp_path):
    first = filled(build(kind), kind)
    first.save(str(tmp_path / "saved"))
    expected = future(first, kind)
    moved = (tmp_path / "saved").rename(tmp_path / "moved")
    first.restore(str(moved))
    second = build(kind, checkpoint=moved)
    assert future(first, kind) == future(second, kind) == expected
    assert type(second.local_replay_buffer) is type(first.local_replay_buffer)
