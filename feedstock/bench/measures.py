"""What is measured. Each measure names its contenders; ratios are to the first."""

from __future__ import annotations

import itertools
import json
import os
import shutil
import sys
import time
import zipfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import yaml
import zstandard

from .. import RECIPE, ROOT
from ..artifacts import recipe_files
from ..bootstrap import conda_settings, configs
from ..bootstrap.process import Command
from .contenders import CONFIG, SITE_PACKAGES, Contenders
from .figures import Run

IMPORT_PPO = ("imports", "ray.rllib.algorithms.ppo")

BUILD_FLOOR = """
import compileall, sys, tarfile, tempfile, zipfile, zstandard
with tempfile.TemporaryDirectory() as tree, tempfile.TemporaryFile() as file:
    zipfile.ZipFile(sys.argv[1]).extractall(tree)
    compileall.compile_dir(tree, quiet=2, workers=0)
    with zstandard.ZstdCompressor(level=10, threads=-1).stream_writer(file) as stream:
        with tarfile.open(fileobj=stream, mode="w|") as tar:
            tar.add(tree)
"""

FIRST_ITERATION = """
from ray.rllib.algorithms.ppo import PPOConfig
config = PPOConfig().environment("CartPole-v1").env_runners(num_env_runners=1)
config.training(train_batch_size=128, num_epochs=1).build_algo().train()
"""


def _timed(action: Callable[[], object]) -> dict[str, float]:
    started = time.perf_counter()
    action()
    return {"seconds": time.perf_counter() - started}


def import_torch(c: Contenders) -> dict[str, Run]:
    stray = c.stray_tensorflow
    return {
        "stock": c.workload(c.torch, *IMPORT_PPO, stock=True),
        "ours": c.workload(c.torch, *IMPORT_PPO),
        "floor": c.workload(c.torch, "imports", "torch", "ray", "gymnasium"),
        "conda-forge": c.workload(c.conda_forge, *IMPORT_PPO),
        "stock, both frameworks": c.workload(c.torch, *IMPORT_PPO, stock=True, stray=stray),
        "ours, both frameworks": c.workload(c.torch, *IMPORT_PPO, stray=stray),
    }


def import_tf(c: Contenders) -> dict[str, Run]:
    return {
        "stock": c.workload(c.tf, *IMPORT_PPO, stock=True),
        "ours": c.workload(c.tf, *IMPORT_PPO),
        "floor": c.workload(c.tf, "imports", "tensorflow", "tf_keras", "ray", "gymnasium"),
        "ours, both frameworks": c.workload(c.tf, *IMPORT_PPO, stray=c.torch / SITE_PACKAGES),
    }


def ppo_torch(c: Contenders) -> dict[str, Run]:
    ppo = ("ppo", "2", "torch", "2000")
    return {
        "stock": c.workload(c.torch, *ppo, stock=True),
        "ours": c.workload(c.torch, *ppo),
        "conda-forge": c.workload(c.conda_forge, *ppo),
        "stock, both frameworks": c.workload(c.torch, *ppo, stock=True, stray=c.stray_tensorflow),
    }


def ppo_tf(c: Contenders) -> dict[str, Run]:
    ppo = ("ppo", "2", "tf2", "2000")
    return {"stock": c.workload(c.tf, *ppo, stock=True), "ours": c.workload(c.tf, *ppo)}


def env_runners(c: Contenders) -> dict[str, Run]:
    return {
        f"{name}, {n}": c.workload(c.torch, "ppo", n, "torch", "400", stock=name == "stock")
        for name in ("ours", "stock")
        for n in ("1", "2", "10")
    }


def env_runners_tf(c: Contenders) -> dict[str, Run]:
    return {
        f"{name}, {n}": c.workload(c.tf, "ppo", n, "tf2", "400", stock=name == "stock")
        for name in ("ours", "stock")
        for n in ("2", "4")
    }


def tuner(c: Contenders) -> dict[str, Run]:
    trials = ("tuner", "4", "2")
    return {"stock": c.workload(c.torch, *trials, stock=True), "ours": c.workload(c.torch, *trials)}


def train_cpu(c: Contenders) -> dict[str, Run]:
    loop = partial(c.workload, c.torch, script="training_loops.py")
    shared = ("ppo", "ppo-8-envs", "ppo-camera", "sac", "dqn")
    return {
        "Stable-Baselines3": loop("baselines", *shared, "sac-plain", stray=c.stable_baselines),
        "ours": loop("torch", *shared, "sac-plain"),
        "stock": loop("torch", *shared, stock=True),  # It has no setting for the plain critic.
    }


def networks(c: Contenders) -> dict[str, Run]:
    names = ("ppo-lstm", "ppo-84", "ppo-84-cheap")
    loop = partial(c.workload, c.torch, "torch", *names, script="training_loops.py")
    return {"stock": loop(stock=True), "ours": loop()}


def train_cpu_tf(c: Contenders) -> dict[str, Run]:
    """Stock Ray's DQN and SAC do not run with TensorFlow."""
    loop = partial(c.workload, c.tf, "tf2", "ppo", "ppo-8-envs", script="training_loops.py")
    return {"stock": loop(stock=True), "ours": loop()}


def replay(c: Contenders) -> dict[str, Run]:
    def both(library: str, **options: Any) -> Run:
        fill = partial(c.workload, c.torch, library, script="replay.py", **options)
        sensors, images = fill("0", "100000", "1000000"), fill("64", "50000")
        return lambda: sensors() | images()

    return {
        "Stable-Baselines3": both("baselines", stray=c.stable_baselines),
        "ours": both("rllib"),
        "stock": both("rllib", stock=True),
    }


def learning(c: Contenders) -> dict[str, Run]:
    def with_each_seed(stock: bool) -> Run:
        seeds, train = itertools.count(1), partial(c.workload, c.torch, script="learning.py")

        def run() -> dict[str, float]:
            seed = str(next(seeds))
            runs = [train(name, seed, stock=stock) for name in ("APPO", "IMPALA", "DQN", "PPO")]
            return {name: value for run in runs for name, value in run().items()}

        return run

    return {"stock": with_each_seed(stock=True), "ours": with_each_seed(stock=False)}


def defaults(c: Contenders) -> dict[str, Run]:
    def with_each_seed(side: str) -> Run:
        seeds = itertools.count(1)
        train = partial(c.workload, c.torch, side, script="defaults.py", stray=c.mujoco)
        return lambda: train(str(next(seeds)))()

    return {"stock's defaults": with_each_seed("stock"), "ours": with_each_seed("ours")}


def aggregators(c: Contenders) -> dict[str, Run]:
    return {
        "stock": c.workload(c.torch, "aggregators", stock=True),
        "ours": c.workload(c.torch, "aggregators"),
    }


def small_board(c: Contenders) -> dict[str, Run]:
    return {"ours": c.workload(c.exporting, "peak", str(ROOT / "examples" / "small_board.py"))}


def one_action(c: Contenders) -> dict[str, Run]:
    def step(name: str) -> Run:
        return c.workload(c.exporting, name, str(c.folder / "action"), script="one_action.py")

    step("train")()
    return {"RLlib": step("rllib"), "onnxruntime": step("onnxruntime")}


def _size_at_release_compression(archive: Path) -> int:
    settings = yaml.safe_load((ROOT / "conda-forge.yml").read_text())["conda_build"]
    compressor = zstandard.ZstdCompressor(level=settings["zstd_compression_level"])
    size = archive.stat().st_size
    with zipfile.ZipFile(archive) as package:
        for member in package.infolist():
            if member.filename.endswith(".zst"):
                tar = zstandard.ZstdDecompressor().stream_reader(package.open(member)).read()
                size += len(compressor.compress(tar)) - member.compress_size
    return size


def download(c: Contenders) -> dict[str, Run]:
    # It takes minutes on one core, while the environments are made on another.
    archive = next(c.channel.glob(f"{CONFIG.platform}/ray-core-*"))
    ours = ThreadPoolExecutor().submit(_size_at_release_compression, archive)
    wheel = recipe_files.pinned_wheels(CONFIG)[0]
    record = next(c.conda_forge.glob("conda-meta/ray-core-*.json"))
    return {
        "wheel": lambda: {
            "MB": wheel.fetch(conda_settings.cache(), wheel.pin()).stat().st_size / 1e6
        },
        "ours": lambda: {"MB": ours.result() / 1e6},
        "conda-forge": lambda: {"MB": json.loads(record.read_text())["size"] / 1e6},
    }


def build(c: Contenders) -> dict[str, Run]:
    wheel = recipe_files.pinned_wheels(configs.find("linux-aarch64", CONFIG.python))[0]
    file = wheel.fetch(conda_settings.cache(), wheel.pin())
    floor = partial(c.log.run, "The floor", [sys.executable, "-c", BUILD_FLOOR, file])
    ours = partial(c.build, "linux_aarch64", c.folder / "timed")
    return {"floor": partial(_timed, floor), "ours": partial(_timed, ours)}


def first_run(c: Contenders) -> dict[str, Run]:
    """From a fresh clone and empty caches to the end of the first training iteration."""
    folder, prefix = c.clone.parent, c.clone.parent / "env"

    def steps() -> None:
        variables = {**os.environ, "RAY_FEEDSTOCK_CACHE": str(folder / "cache")}
        variables["CONDA_PKGS_DIRS"] = str(folder / "pkgs")
        train: Command = [prefix / "bin" / "python", "-c", FIRST_ITERATION]
        commands: list[Command] = [
            ["git", "clone", ROOT, c.clone],
            [sys.executable, c.clone / "build-locally.py", "--no-test", "--install", prefix],
            [sys.executable, RECIPE / "tests" / "isolated.py", *train],
        ]
        for command in commands:
            c.log.run(
                "The first run", command, env={**conda_settings.mamba_variables(), **variables}
            )
        (folder / "finished").touch()

    def run() -> dict[str, float]:
        shutil.rmtree(folder, ignore_errors=True)
        return _timed(steps)

    return {"ours": run}


MEASURES = {
    measure.__name__.replace("_", "-"): measure
    for measure in (
        first_run,
        download,
        import_torch,
        import_tf,
        ppo_torch,
        ppo_tf,
        env_runners,
        env_runners_tf,
        tuner,
        train_cpu,
        networks,
        train_cpu_tf,
        replay,
        learning,
        defaults,
        aggregators,
        small_board,
        one_action,
        build,
    )
}
# The others run once: they are about memory and size, which hardly vary, or take minutes.
RUNS = {"import-torch": 2, "import-tf": 2, "networks": 3, "one-action": 3}
RUNS |= {"learning": 3, "defaults": 3}  # One for each seed.
# Repeated until a difference of 10% is settled.
SETTLED = {"train-cpu", "train-cpu-tf"}
# Their first run fills caches, and is not counted.
WARMED_UP = {"build"}
