"""The environments that the benchmarks compare. Each lasts only while the measures need it."""

from __future__ import annotations

import contextlib
import json
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from .. import RECIPE, ROOT
from ..artifacts import recipe_files
from ..artifacts.environments import Installer
from ..bootstrap import conda_settings, configs
from ..bootstrap.errors import FeedstockError
from ..bootstrap.process import Command, Log, remove
from .figures import Run

CONFIG = configs.find(configs.host_platform(), configs.DEFAULT_PYTHON)
SITE_PACKAGES = f"lib/python{CONFIG.python}/site-packages"

# The rest may differ: conda-forge's Ray links its gRPC, which holds back protobuf and pyarrow.
PINNED_ALIKE = {"python", "pytorch", "pandas", "scipy", "gymnasium"}

STABLE_BASELINES = "stable-baselines3==2.9.2"
# Long enough for any workload, so that one that hangs costs only its own measure.
LONGEST_RUN = "15m"
# Ray would reserve 30% of the machine's memory, and no workload stores much.
OBJECT_STORE = {"RAY_DEFAULT_OBJECT_STORE_MAX_MEMORY_BYTES": str(200 * 2**20)}


def _part(make: Callable[[Contenders, Path], object]) -> property:
    """A folder that `make` fills when a measure first asks for it."""

    def get(self: Contenders) -> Path:
        folder = self.folder / make.__name__
        if folder not in self._made:
            remove(folder)
            make(self, folder)
            self._made.add(folder)
        self._needed.add(folder)
        return folder

    return property(get)


@dataclass
class Contenders:
    folder: Path
    log: Log
    _build_failed: bool = False
    _made: set[Path] = field(default_factory=set)
    _needed: set[Path] = field(default_factory=set)

    @property
    def scratch(self) -> Path:
        """The working folder of one measure."""
        return self.folder / "scratch"

    @contextlib.contextmanager
    def for_one_measure(self) -> Iterator[None]:
        self._needed.clear()
        self.scratch.mkdir(parents=True)
        try:
            yield
        finally:
            remove(self.scratch)

    def clear_the_rest(self) -> None:
        """Removes what earlier measures needed and this one has not asked for."""
        for folder in self._made - self._needed:
            remove(folder)
        self._made &= self._needed

    def build(self, platform: str, channel: Path, *options: str) -> None:
        command: Command = [sys.executable, ROOT / "build-locally.py", platform]
        self.log.run("The build", [*command, "--no-test", "--output-dir", channel, *options])

    @cached_property
    def channel(self) -> Path:
        if self._build_failed:
            raise FeedstockError("There are no packages to measure, because the build failed.")
        self._build_failed = True
        self.build(CONFIG.platform, self.folder / "channel")
        return self.folder / "channel"

    def _environment(self, prefix: Path, specs: Sequence[str], channel: Path | None) -> None:
        Installer(CONFIG, channel, self.log).create(prefix, specs)
        # Python compiles each module on its first import, which no run is to pay for.
        optimizer = ["torch._dynamo"] if (prefix / SITE_PACKAGES / "torch").exists() else []
        modules = ["ray.rllib.algorithms", "pandas", "pyarrow", "scipy.signal", *optimizer]
        self.workload(prefix, "imports", *modules)(1)

    @_part
    def torch(self, prefix: Path) -> None:
        self._environment(prefix, ["ray-rllib-torch"], self.channel)

    @_part
    def exporting(self, prefix: Path) -> None:
        self._environment(prefix, ["ray-rllib-torch", "ray-rllib-export"], self.channel)

    @_part
    def tf(self, prefix: Path) -> None:
        self._environment(prefix, ["ray-rllib-tf"], self.channel)

    @_part
    def conda_forge(self, prefix: Path) -> None:
        """conda-forge's newest ray-core, beside our flavour's dependencies."""
        records = (json.loads(f.read_text()) for f in self.torch.glob("conda-meta/*.json"))
        ours = {record["name"]: record for record in records}
        direct = {s.split()[0] for n in ours if n.startswith("ray-") for s in ours[n]["depends"]}
        specs = [
            f"{name}={ours[name]['version']}" if name in PINNED_ALIKE else name
            for name in sorted(direct & ours.keys())
            if not name.startswith("ray-")
        ]
        self._environment(prefix, ["ray-core", *specs], None)
        self.log.step(f"conda-forge supplied {next(prefix.glob('conda-meta/ray-core-*')).stem}")

    def _pip_install(self, folder: Path, *arguments: str | Path) -> None:
        command: Command = [sys.executable, "-m", "pip", "install", "--target"]
        self.log.run("pip install", [*command, folder, *arguments])

    @_part
    def stock(self, folder: Path) -> None:
        """PyPI's Ray. Put ahead of ours, it runs on the very same dependencies."""
        wheel = recipe_files.pinned_wheels(CONFIG)[0]
        self._pip_install(folder, "--no-deps", wheel.fetch(conda_settings.cache(), wheel.pin()))

    @_part
    def stray_tensorflow(self, folder: Path) -> None:
        version = recipe_files.variable("tensorflow_version")
        self._pip_install(folder, "--no-compile", f"tensorflow=={version}")
        self.workload(self.torch, "imports", "ray.rllib", stock=True, stray=folder)(1)

    @_part
    def rival_and_physics(self, folder: Path) -> None:
        """Stable-Baselines3, without the PyTorch that it would bring, and MuJoCo."""
        self._pip_install(folder, "matplotlib", "mujoco==3.3.7", "imageio")
        self._pip_install(folder, "--no-deps", STABLE_BASELINES)

    def workload(
        self,
        prefix: Path,
        *arguments: str,
        stock: bool = False,
        stray: Path | None = None,
        script: str = "workloads.py",
    ) -> Run:
        path = [self.stock] if stock else []
        path += [prefix / SITE_PACKAGES, stray] if stray else []
        python_path = os.pathsep.join(map(str, [*path, Path(__file__).parent]))

        def run(turn: int) -> dict[str, float]:
            variables = {**OBJECT_STORE, "PYTHONPATH": python_path, "SEED": str(turn)}
            variables["SB3_LOGDIR"] = str(self.scratch)  # Or each run leaves folders in /tmp.
            command: Command = [
                "timeout",
                LONGEST_RUN,
                sys.executable,
                RECIPE / "tests/isolated.py",
            ]
            command += ["env", *(f"{name}={value}" for name, value in variables.items())]
            command += [prefix / "bin" / "python", "-P", Path(__file__).with_name(script)]
            output = self.log.run("A benchmark", [*command, *arguments], cwd=self.scratch)
            return dict(json.loads(output.partition("\nFIGURES ")[2].splitlines()[0]))

        return run
