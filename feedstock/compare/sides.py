"""Our packages in fresh environments, and the other Rays that can take their place there."""

from __future__ import annotations

import io
import os
import shutil
import subprocess
import sys
import tarfile
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from recipe.repackage import digest, patching
from recipe.repackage.staging import add_sources
from recipe.repackage.wheels import Wheel

from .. import RECIPE, ROOT
from ..artifacts import recipe_files
from ..artifacts.environments import Installer
from ..bootstrap import conda_settings, configs
from ..bootstrap.errors import FeedstockError
from ..bootstrap.once import made_once
from ..bootstrap.process import Command, Log, remove

OURS, STOCK = "ours", "stock"
SPECS = {"torch": ["ray-rllib-torch", "ray-client"], "tf": ["ray-rllib-tf"]}
PROGRAMS = Path(__file__).with_name("programs")
CONFIG = configs.find(configs.host_platform(), configs.DEFAULT_PYTHON)


class Release(NamedTuple):
    ray: str
    build: int
    commit: str


RELEASES = {
    f"{release.ray}-build-{release.build}": release
    for release in (
        Release("2.61.0", 0, "0403953"),
        Release("2.61.0", 14, "0c2abc1"),
        Release("2.61.0", 29, "3d6b5be"),
    )
}


def apply_recipe(recipe: Path, tree: Path) -> None:
    """Turns stock Ray's Python code into what an earlier recipe made of it."""
    folder = recipe / "patches" / "ray"
    # The first releases numbered their patches, and had no list of them.
    listed = (folder / "series").exists()
    patches = patching.series("ray", folder.parent) if listed else sorted(folder.glob("*.patch"))
    if not patches:
        raise FeedstockError(f"{folder} has no patches, so that release would be stock Ray.")
    add_sources("ray-core", tree, recipe / "src")
    for patch in patches:
        if complaint := patching.try_patch(tree, patch):
            raise FeedstockError(
                f"{patch.name} of an earlier release does not apply:\n{complaint}\n"
                "Check that release's version of Ray in feedstock/compare/sides.py."
            )


@dataclass
class Sides:
    """Makes each on first use, in `folder`. The tests bring their own in `made`."""

    folder: Path
    log: Log
    made: dict[str, Path] = field(default_factory=dict)

    @classmethod
    def cached(cls, log: Log) -> Sides:
        """Kept until the recipe changes."""
        folder = conda_settings.cache() / "compare" / digest.of(RECIPE)
        for older in set(folder.parent.glob("*/")) - {folder}:
            remove(older)
        return cls(folder, log)

    def _once(self, name: str, make: Callable[[Path], object]) -> Path:
        if name in self.made:
            return self.made[name]

        def announce_and_make(path: Path) -> None:
            self.log.note(f"Making {name}, once")
            make(path)

        return made_once(self.folder / name, announce_and_make)

    def environment(self, flavour: str) -> Path:
        def build(channel: Path) -> None:
            command: Command = [sys.executable, ROOT / "build-locally.py", CONFIG.name, "--no-test"]
            self.log.run("The build", [*command, "--output-dir", channel])

        def install(prefix: Path) -> None:
            installer = Installer(CONFIG, self._once("channel", build), self.log, compile=True)
            installer.create(prefix, [f"python={CONFIG.python}", *SPECS[flavour]])

        return self._once(f"{flavour}-flavour", install)

    def _install_wheel(self, version: str, folder: Path) -> None:
        wheel = Wheel("ray", version, CONFIG.platform, CONFIG.python)
        pin = wheel.pin() if version == recipe_files.variable("release") else None
        pip: Command = [sys.executable, "-m", "pip", "install", "--no-deps", "--target", folder]
        self.log.run("pip install", [*pip, wheel.fetch(conda_settings.cache(), pin)])

    def _rebuild(self, release: Release, folder: Path) -> None:
        """That release's Python code, on the wheel that it packaged."""
        self._install_wheel(release.ray, folder)
        archive = subprocess.check_output(["git", "-C", ROOT, "archive", release.commit, "recipe"])
        with tarfile.open(fileobj=io.BytesIO(archive)) as files:
            files.extractall(folder, filter="data")
        apply_recipe(folder / "recipe", folder)
        shutil.rmtree(folder / "recipe")

    def ray(self, side: str) -> Path | None:
        """The folder that puts this side's Ray in the place of the installed one."""
        if side == OURS:
            return self.made.get(OURS)
        if side == STOCK:
            version = recipe_files.variable("release")
            return self._once(STOCK, lambda folder: self._install_wheel(version, folder))
        return self._once(side, lambda folder: self._rebuild(RELEASES[side], folder))

    def command(self, flavour: str, side: str, script: str) -> Command:
        """Runs a file of programs/ on loopback, with nothing left to chance."""
        path = os.pathsep.join(map(str, filter(None, [self.ray(side), PROGRAMS, RECIPE / "tests"])))
        variables = [f"PYTHONPATH={path}", "PYTHONHASHSEED=0", "OMP_NUM_THREADS=1"]
        variables += ["RAY_worker_niceness=0", f"RLLIB_FRAMEWORK={flavour}"]
        python = self.environment(flavour) / "bin" / "python"
        isolated = RECIPE / "tests" / "isolated.py"
        return [sys.executable, isolated, "env", *variables, python, PROGRAMS / script]


def releases_in_history() -> list[str]:
    """A shallow clone, or a copy without git, has none."""

    def exists(commit: str) -> bool:
        command = ["git", "-C", str(ROOT), "cat-file", "-e", f"{commit}^{{commit}}"]
        return subprocess.run(command, capture_output=True, check=False).returncode == 0

    return [name for name, release in RELEASES.items() if exists(release.commit)]
