"""What is measured. Each measure names its contenders; ratios are to the first."""

from __future__ import annotations

import json
import os
import shutil
import sys
import time
from collections.abc import Callable
from functools import partial

import yaml

from .. import RECIPE, ROOT, configs, recipe_files, toolchain
from ..process import Command
from .contenders import CONFIG, SITE_PACKAGES, Contenders, Run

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
    ppo = ("ppo", "2", "torch")
    return {
        "stock": c.workload(c.torch, *ppo, stock=True),
        "ours": c.workload(c.torch, *ppo),
        "conda-forge": c.workload(c.conda_forge, *ppo),
        "stock, both frameworks": c.workload(c.torch, *ppo, stock=True, stray=c.stray_tensorflow),
    }


def ppo_tf(c: Contenders) -> dict[str, Run]:
    ppo = ("ppo", "2", "tf2")
    return {"stock": c.workload(c.tf, *ppo, stock=True), "ours": c.workload(c.tf, *ppo)}


def env_runners(c: Contenders) -> dict[str, Run]:
    return {f"ours, {n}": c.workload(c.torch, "ppo", n, "torch") for n in ("1", "2", "10")}


def tasks(c: Contenders) -> dict[str, Run]:
    return {
        "stock": c.workload(c.torch, "tasks", stock=True),
        "ours": c.workload(c.torch, "tasks"),
        "conda-forge": c.workload(c.conda_forge, "tasks"),
    }


def small_board(c: Contenders) -> dict[str, Run]:
    return {"ours": c.workload(c.torch, "peak", str(ROOT / "examples" / "small_board.py"))}


def download(c: Contenders) -> dict[str, Run]:
    settings = yaml.safe_load((ROOT / "conda-forge.yml").read_text())["conda_build"]
    channel = c.folder / "release"
    c.build("linux_64", channel, "--compression", str(settings["zstd_compression_level"]))
    wheel = recipe_files.pinned_wheels(CONFIG)[0]
    record = next(c.conda_forge.glob("conda-meta/ray-core-*.json"))
    sizes = {
        "wheel": wheel.fetch(toolchain.cache(), wheel.pin()).stat().st_size,
        "ours": next(channel.glob("linux-64/ray-core-*")).stat().st_size,
        "conda-forge": json.loads(record.read_text())["size"],
    }
    return {name: partial(dict, MB=size / 1e6) for name, size in sizes.items()}


def build(c: Contenders) -> dict[str, Run]:
    wheel = recipe_files.pinned_wheels(configs.find("linux-aarch64", CONFIG.python))[0]
    file = wheel.fetch(toolchain.cache(), wheel.pin())
    floor = partial(c.log.run, "The floor", [sys.executable, "-c", BUILD_FLOOR, file])
    ours = partial(c.build, "linux_aarch64", c.folder / "timed")
    return {"floor": partial(_timed, floor), "ours": partial(_timed, ours)}


def first_run(c: Contenders) -> dict[str, Run]:
    """From a fresh clone and empty caches to the end of the first training iteration."""
    folder = c.folder / "first-run"

    def steps() -> None:
        clone, prefix = folder / "clone", folder / "env"
        variables = {**os.environ, "RAY_FEEDSTOCK_CACHE": str(folder / "cache")}
        variables["CONDA_PKGS_DIRS"] = str(folder / "pkgs")
        channels = ["--channel", (clone / "build_artifacts").as_uri(), *toolchain.CONDA_FORGE]
        train: Command = [
            prefix / "bin" / "python",
            "-m",
            "pytest",
            RECIPE / "tests/test_flavour.py",
        ]
        commands: list[Command] = [
            ["git", "clone", ROOT, clone],
            [sys.executable, clone / "build-locally.py", "--no-test"],
            [
                "micromamba",
                "create",
                "--yes",
                "--prefix",
                prefix,
                *channels,
                "ray-rllib-torch",
                "pytest",
            ],
            [sys.executable, RECIPE / "tests" / "isolated.py", *train],
        ]
        for command in commands:
            c.log.run("The first run", command, env={**toolchain.mamba_variables(), **variables})

    def run() -> dict[str, float]:
        shutil.rmtree(folder, ignore_errors=True)
        return _timed(steps)

    return {"ours": run}


MEASURES = {
    measure.__name__.replace("_", "-"): measure
    for measure in (
        import_torch,
        import_tf,
        ppo_torch,
        ppo_tf,
        env_runners,
        tasks,
        small_board,
        download,
        build,
        first_run,
    )
}
# Their first run fills caches, .pyc files among them, and is not counted.
WARMED_UP = {"import-torch", "import-tf", "build"}
