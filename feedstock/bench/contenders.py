"""The environments that the benchmarks compare, each made when first needed."""

from __future__ import annotations

import json
import os
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path

from .. import RECIPE, ROOT
from ..artifacts import recipe_files
from ..artifacts.environments import Installer
from ..bootstrap import conda_settings, configs
from ..bootstrap.errors import FeedstockError
from ..bootstrap.process import Command, Log
from .figures import Run

CONFIG = configs.find(configs.host_platform(), configs.DEFAULT_PYTHON)
SITE_PACKAGES = f"lib/python{CONFIG.python}/site-packages"

# The rest may differ: conda-forge's Ray links its gRPC, which holds back protobuf and pyarrow.
PINNED_ALIKE = {"python", "pytorch", "pandas", "scipy", "gymnasium"}

STABLE_BASELINES = "stable-baselines3==2.9.2"
# Long enough for any workload, so that one that hangs costs only its own measure.
LONGEST_RUN = "15m"


@dataclass
class Contenders:
    folder: Path
    log: Log
    _build_failed: bool = False

    def build(self, platform: str, channel: Path, *options: str) -> None:
        command: Command = [sys.executable, ROOT / "build-locally.py", platform]
        self.log.run("The build", [*command, "--no-test", "--output-dir", channel, *options])

    @property
    def clone(self) -> Path:
        """Where the measure `first-run` builds the last commit."""
        return self.folder / "first-run" / "clone"

    @cached_property
    def channel(self) -> Path:
        if (self.clone.parent / "finished").exists():
            changes = ["git", "-C", str(ROOT), "status", "--porcelain", "recipe", "feedstock"]
            if not subprocess.check_output(changes):
                return self.clone / "build_artifacts"
        if self._build_failed:
            raise FeedstockError("There are no packages to measure, because the build failed.")
        self._build_failed = True
        self.build(CONFIG.platform, self.folder / "channel")
        return self.folder / "channel"

    @cached_property
    def installer(self) -> Installer:
        return Installer(CONFIG, self.channel, self.log)

    def _environment(self, name: str, specs: Sequence[str]) -> Path:
        # Ray's workers import from the working folder, so none in it may be called `torch`.
        prefix = self.folder / f"{name}-flavour"
        self.installer.create(prefix, specs)
        return self._warmed_up(prefix)

    def _warmed_up(self, prefix: Path) -> Path:
        """Python compiles each module on its first import, which no run is to pay for."""
        optimizer = ["torch._dynamo"] if (prefix / SITE_PACKAGES / "torch").exists() else []
        modules = ["ray.rllib.algorithms", "pandas", "pyarrow", "scipy.signal", *optimizer]
        self.workload(prefix, "imports", *modules)()
        return prefix

    @cached_property
    def torch(self) -> Path:
        return self._environment("torch", ["ray-rllib-torch"])

    @cached_property
    def exporting(self) -> Path:
        return self._environment("exporting", ["ray-rllib-torch", "ray-rllib-export"])

    @cached_property
    def tf(self) -> Path:
        return self._environment("tf", ["ray-rllib-tf"])

    @cached_property
    def conda_forge(self) -> Path:
        """conda-forge's newest ray-core, beside our flavour's dependencies."""
        records = (json.loads(f.read_text()) for f in self.torch.glob("conda-meta/*.json"))
        ours = {record["name"]: record for record in records}
        direct = {s.split()[0] for n in ours if n.startswith("ray-") for s in ours[n]["depends"]}
        specs = [
            f"{name}={ours[name]['version']}" if name in PINNED_ALIKE else name
            for name in sorted(direct & ours.keys())
            if not name.startswith("ray-")
        ]
        prefix = self.folder / "conda-forge"
        Installer(CONFIG, None, self.log).create(prefix, ["ray-core", *specs])
        self.log.step(f"conda-forge supplied {next(prefix.glob('conda-meta/ray-core-*')).stem}")
        return self._warmed_up(prefix)

    def _pip_folder(self, name: str, *arguments: str | Path) -> Path:
        command: Command = [sys.executable, "-m", "pip", "install", "--target"]
        self.log.run("pip install", [*command, self.folder / name, *arguments])
        return self.folder / name

    @cached_property
    def stock(self) -> Path:
        """PyPI's Ray. Put ahead of ours, it runs on the very same dependencies."""
        wheel = recipe_files.pinned_wheels(CONFIG)[0]
        return self._pip_folder(
            "stock", "--no-deps", wheel.fetch(conda_settings.cache(), wheel.pin())
        )

    @cached_property
    def stray_tensorflow(self) -> Path:
        version = recipe_files.variable("tensorflow_version")
        stray = self._pip_folder("stray", "--no-compile", f"tensorflow=={version}")
        self.workload(self.torch, "imports", "ray.rllib", stock=True, stray=stray)()
        return stray

    @cached_property
    def stable_baselines(self) -> Path:
        """Without the PyTorch that it would bring. It imports Matplotlib."""
        self._pip_folder("baselines", "--no-compile", "matplotlib")
        return self._pip_folder("baselines", "--no-deps", STABLE_BASELINES)

    @cached_property
    def mujoco(self) -> Path:
        return self._pip_folder("physics", "--no-compile", "mujoco==3.3.7", "imageio")

    def workload(
        self,
        prefix: Path,
        *arguments: str,
        stock: bool = False,
        stray: Path | None = None,
        script: str = "workloads.py",
        **variables: str,
    ) -> Run:
        path = [self.stock] if stock else []
        path += [prefix / SITE_PACKAGES, stray] if stray else []
        variables["PYTHONPATH"] = os.pathsep.join(map(str, [*path, Path(__file__).parent]))
        command: Command = ["timeout", LONGEST_RUN, sys.executable, RECIPE / "tests/isolated.py"]
        command += ["env", *(f"{name}={value}" for name, value in variables.items())]
        command += [prefix / "bin" / "python", "-P", Path(__file__).with_name(script), *arguments]
        return partial(self._run, command)

    def _run(self, command: Command) -> dict[str, float]:
        output = self.log.run("A benchmark", command, cwd=self.folder)
        return dict(json.loads(output.partition("\nFIGURES ")[2].splitlines()[0]))
