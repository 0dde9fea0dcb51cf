"""The environments that the benchmarks compare, each made when first needed."""

from __future__ import annotations

import json
import os
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path

from .. import RECIPE, ROOT, configs, recipe_files, toolchain
from ..environments import Installer
from ..process import Command, Log

CONFIG = configs.find("linux-64", configs.DEFAULT_PYTHON)
SITE_PACKAGES = f"lib/python{CONFIG.python}/site-packages"

# The rest may differ: conda-forge's Ray links its gRPC, which holds back protobuf and pyarrow.
PINNED_ALIKE = {"python", "pytorch", "pandas", "scipy", "gymnasium"}

Run = Callable[[], dict[str, float]]


@dataclass
class Contenders:
    folder: Path
    log: Log

    def build(self, platform: str, channel: Path, *options: str) -> None:
        command: Command = [sys.executable, ROOT / "build-locally.py", platform]
        self.log.run("The build", [*command, "--no-test", "--output-dir", channel, *options])

    @cached_property
    def installer(self) -> Installer:
        self.build("linux_64", self.folder / "channel")
        return Installer(CONFIG, self.folder / "channel", self.log)

    def _environment(self, name: str, specs: Sequence[str]) -> Path:
        # Ray's workers import from the working folder, so none in it may be called `torch`.
        prefix = self.folder / f"{name}-flavour"
        self.installer.create(prefix, specs)
        return prefix

    @cached_property
    def torch(self) -> Path:
        return self._environment("torch", ["ray-rllib-torch"])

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
        return prefix

    def _pip_folder(self, name: str, *arguments: str | Path) -> Path:
        command: Command = [sys.executable, "-m", "pip", "install", "--target"]
        self.log.run("pip install", [*command, self.folder / name, *arguments])
        return self.folder / name

    @cached_property
    def stock(self) -> Path:
        """PyPI's Ray. Put ahead of ours, it runs on the very same dependencies."""
        wheel = recipe_files.pinned_wheels(CONFIG)[0]
        return self._pip_folder("stock", "--no-deps", wheel.fetch(toolchain.cache(), wheel.pin()))

    @cached_property
    def stray_tensorflow(self) -> Path:
        version = recipe_files.variable("tensorflow_version")
        return self._pip_folder("stray", f"tensorflow=={version}")

    def workload(
        self, prefix: Path, *arguments: str, stock: bool = False, stray: Path | None = None
    ) -> Run:
        path = [self.stock] if stock else []
        path += [prefix / SITE_PACKAGES, stray] if stray else []
        return partial(self._run, prefix, arguments, os.pathsep.join(map(str, path)))

    def _run(self, prefix: Path, arguments: Sequence[str], path: str) -> dict[str, float]:
        command: Command = [sys.executable, RECIPE / "tests" / "isolated.py", "env"]
        command += [f"PYTHONPATH={path}", prefix / "bin" / "python", "-P"]
        command += [Path(__file__).with_name("workloads.py"), *arguments]
        output = self.log.run("A benchmark", command, cwd=self.folder)
        return dict(json.loads(output.partition("\nFIGURES ")[2].splitlines()[0]))
