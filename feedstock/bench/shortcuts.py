"""shortcuts.py FLAVOUR: the CPU time of training without each fast path, to that with it.

Short iterations take turns in one process, so that the machine's changing speed cancels out.
"""

from __future__ import annotations

import importlib
import json
import os
import runpy
import statistics
import sys
from collections.abc import Callable
from typing import NamedTuple
from unittest import mock

from time_to_learn import SETTINGS
from training_loops import OFF_POLICY, ON_POLICY, cpu_seconds, rllib_config
from workloads import total_pss_mb

PAIRS = 25


class Shortcut(NamedTuple):
    function: str  # In ray.rllib._distro.speed.
    workload: str  # The one that it helps most.
    flavour: str = "torch"


SHORTCUTS = {
    "default connectors": Shortcut("connectors.run", "ppo"),
    "dense network of PPO": Shortcut("acting._through_dense_ppo", "ppo"),
    "dense network of DQN": Shortcut("acting._through_dense_dqn", "starting dqn"),
    "drawing from a Gaussian": Shortcut("drawing.add_actions", "ppo"),
    "drawing from a squashed Gaussian": Shortcut("drawing.add_actions", "starting sac"),
    "drawing from choices": Shortcut("drawing.add_actions", "ppo-discrete"),
    "Adam": Shortcut("adam.applied", "starting sac"),
    "weights to the runner": Shortcut("weights.copied_to_only_runner", "dqn"),
    "replay into a batch": Shortcut("connectors.replayed_batch", "dqn"),
    "reducing metrics": Shortcut("metrics.reduced", "dqn"),
    "merging metrics": Shortcut("metrics.merged", "dqn"),
    "batches of the old API stack": Shortcut("episodes.viewed_steps", "starting ppo", "tf"),
}


def short_iteration(workload: str) -> Callable[[], object]:
    """Of a workload of training_loops.py, or of an algorithm's starting settings."""
    if workload in ON_POLICY:
        config = rllib_config(workload).training(train_batch_size=256)
    elif workload in OFF_POLICY:
        config = rllib_config(workload).reporting(min_sample_timesteps_per_iteration=32)
    else:
        name = workload.removeprefix("starting ")
        config = runpy.run_path(str(SETTINGS))[name]().debugging(seed=0)
        config.environment("Pendulum-v1" if name == "sac" else "CartPole-v1")
        config.reporting(min_time_s_per_iteration=0, min_sample_timesteps_per_iteration=200)
    if "ppo" not in workload:
        config.training(num_steps_sampled_before_learning_starts=32)
    algorithm = config.build_algo()
    for _ in range(3):
        algorithm.train()
    return lambda: algorithm.train()


def slowdown_without(shortcut: Shortcut) -> float:
    train, ratios = short_iteration(shortcut.workload), []
    for _ in range(PAIRS):
        with mock.patch(f"ray.rllib._distro.speed.{shortcut.function}", lambda *_: None):
            without = cpu_seconds(train)
        ratios.append(without / cpu_seconds(train))
    return float(statistics.median(ratios))


def growth_with_scipy_signal() -> float:
    """Our own discounting is there to spare this import."""
    short_iteration("ppo")
    before = total_pss_mb()
    importlib.import_module("scipy.signal")
    return float(total_pss_mb() / before)


def main(flavour: str) -> dict[str, float]:
    figures = {}
    if flavour == "torch":
        figures["discounting: memory without, to with"] = growth_with_scipy_signal()
    for name, shortcut in SHORTCUTS.items():
        if shortcut.flavour == flavour:
            figures[f"{name}: CPU time without, to with"] = slowdown_without(shortcut)
    return figures


if __name__ == "__main__":
    os.environ["OMP_NUM_THREADS"] = "1"
    print("\nFIGURES", json.dumps(main(*sys.argv[1:])), flush=True)
