"""--wheels: makes the wheel for pip and uv from a build's packages, and adds it to the channel."""

from __future__ import annotations

import os
import shutil
from pathlib import Path

from recipe.repackage import pip_wheel

from ..artifacts import channel, recipe_files
from ..artifacts.packages import Package
from ..bootstrap.process import exclusive


def make(packages: list[Package], upstream: Path, folder: Path) -> Path:
    outputs = [package.root for package in packages if package.name in pip_wheel.OUTPUTS]
    versions = {
        project: recipe_files.variable(name)
        for project, name in recipe_files.VERSION_VARIABLES.items()
    }
    return pip_wheel.write(upstream, outputs, versions, folder)


def publish(wheel: Path, target: Path) -> Path:
    """Under its own name it is always whole, whenever this stops."""
    folder = target / channel.WHEELS
    with exclusive(target / ".lock", f"adding to {target}"):
        folder.mkdir(exist_ok=True)
        channel.require_space(folder, wheel.stat().st_size)
        partial = folder / ".copying"
        with wheel.open("rb") as source, partial.open("wb") as copy:
            shutil.copyfileobj(source, copy)
            copy.flush()
            os.fsync(copy.fileno())
        return partial.replace(folder / wheel.name)
