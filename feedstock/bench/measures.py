"""What is measured. Each measure names its contenders; ratios are to the first."""

from __future__ import annotations

import json
import os
import shutil
import sys
import time
import zipfile
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import Any

import yaml
import zstandard

from .. import RECIPE, ROOT
from ..artifacts import recipe_files
from ..bootstrap import conda_settings, configs
from ..bootstrap.process import Command
from . import races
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


def _together(parts: Iterable[Run]) -> Run:
    runs = list(parts)
    return lambda turn: {name: value for run in runs for name, value in run(turn).items()}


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
        "Stable-Baselines3": loop("baselines", *shared, "sac-plain", stray=c.rival_and_physics),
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
        return _together([fill("0", "100000", "1000000"), fill("64", "50000")])

    return {
        "Stable-Baselines3": both("baselines", stray=c.rival_and_physics),
        "ours": both("rllib"),
        "stock": both("rllib", stock=True),
    }


def _racing(c: Contenders, contender: str, chosen: Iterable[races.Race]) -> Run:
    script = partial(c.workload, c.torch, script="time_to_learn.py", stray=c.rival_and_physics)
    return _together(script(contender, *map(str, race)) for race in chosen)


def time_to_learn(c: Contenders) -> dict[str, Run]:
    return {
        "Stable-Baselines3's defaults": _racing(c, "baselines", races.MAIN),
        "our starting settings": _racing(c, "ours", races.MAIN),
        "Stable-Baselines3, same settings": _racing(c, "baselines-alike", races.MAIN),
    }


def other_tasks(c: Contenders) -> dict[str, Run]:
    return {
        "Stable-Baselines3's defaults": _racing(c, "baselines", races.OTHERS),
        "our starting settings": _racing(c, "ours", races.OTHERS),
    }


def time_to_learn_tf(c: Contenders) -> dict[str, Run]:
    race = races.MAIN[0]
    ours = c.workload(c.tf, "ours", *map(str, race), script="time_to_learn.py")
    return {
        "Stable-Baselines3's defaults": _racing(c, "baselines", [race]),
        "our starting settings": ours,
    }


def shortcuts(c: Contenders) -> dict[str, Run]:
    script = partial(c.workload, script="shortcuts.py")
    return {"ours": _together([script(c.torch, "torch"), script(c.tf, "tf")])}


def defaults(c: Contenders) -> dict[str, Run]:
    train = partial(c.workload, c.torch, script="defaults.py", stray=c.rival_and_physics)
    return {"stock's defaults": train("stock"), "ours": train("ours")}


def aggregators(c: Contenders) -> dict[str, Run]:
    return {
        "stock": c.workload(c.torch, "aggregators", stock=True),
        "ours": c.workload(c.torch, "aggregators"),
    }


def small_board(c: Contenders) -> dict[str, Run]:
    return {"ours": c.workload(c.exporting, "peak", str(ROOT / "examples" / "small_board.py"))}


def one_action(c: Contenders) -> dict[str, Run]:
    def step(name: str) -> Run:
        return c.workload(c.exporting, name, str(c.scratch / "action"), script="one_action.py")

    step("train")(1)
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
    archive = next(c.channel.glob(f"{CONFIG.platform}/ray-core-*"))
    wheel = recipe_files.pinned_wheels(CONFIG)[0]
    file = wheel.fetch(conda_settings.cache(), wheel.pin())
    record = next(c.conda_forge.glob("conda-meta/ray-core-*.json"))
    return {
        "wheel": lambda _: {"MB": file.stat().st_size / 1e6},
        "ours": lambda _: {"MB": _size_at_release_compression(archive) / 1e6},
        "conda-forge": lambda _: {"MB": json.loads(record.read_text())["size"] / 1e6},
    }


def build(c: Contenders) -> dict[str, Run]:
    wheel = recipe_files.pinned_wheels(configs.find("linux-aarch64", CONFIG.python))[0]
    file = wheel.fetch(conda_settings.cache(), wheel.pin())
    floor = partial(c.log.run, "The floor", [sys.executable, "-c", BUILD_FLOOR, file])
    ours = partial(c.build, "linux_aarch64", c.scratch / "timed")
    ours()  # It fills the caches.
    return {"floor": lambda _: _timed(floor), "ours": lambda _: _timed(ours)}


def first_run(c: Contenders) -> dict[str, Run]:
    """From a fresh clone and empty caches to the end of the first training iteration."""
    folder = c.scratch / "first-run"
    clone, prefix = folder / "clone", folder / "env"

    def steps() -> None:
        variables = {**os.environ, "RAY_FEEDSTOCK_CACHE": str(folder / "cache")}
        variables["CONDA_PKGS_DIRS"] = str(folder / "pkgs")
        train: Command = [prefix / "bin" / "python", "-c", FIRST_ITERATION]
        commands: list[Command] = [
            ["git", "clone", ROOT, clone],
            [sys.executable, clone / "build-locally.py", "--no-test", "--install", prefix],
            [sys.executable, RECIPE / "tests" / "isolated.py", *train],
        ]
        for command in commands:
            c.log.run(
                "The first run", command, env={**conda_settings.mamba_variables(), **variables}
            )

    def run(_: int) -> dict[str, float]:
        shutil.rmtree(folder, ignore_errors=True)
        return _timed(steps)

    return {"ours": run}


# Those that need the same environments follow each other, so that few are made twice.
MEASURES = {
    measure.__name__.replace("_", "-"): measure
    for measure in (
        time_to_learn,
        other_tasks,
        train_cpu,
        replay,
        networks,
        env_runners,
        tuner,
        aggregators,
        ppo_torch,
        import_torch,
        download,
        shortcuts,
        defaults,
        import_tf,
        env_runners_tf,
        ppo_tf,
        train_cpu_tf,
        time_to_learn_tf,
        small_board,
        one_action,
        build,
        first_run,
    )
}
# The others run once: they are about memory and size, which hardly vary, or take minutes.
RUNS = {"import-torch": 2, "import-tf": 2, "networks": 3, "one-action": 3}
RUNS |= {"time-to-learn": 5, "other-tasks": 3, "time-to-learn-tf": 5, "defaults": 3}  # The seeds.
# Repeated until a difference of 10% is settled.
SETTLED = {"train-cpu", "train-cpu-tf"}
