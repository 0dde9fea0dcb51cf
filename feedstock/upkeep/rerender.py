"""Regenerates the CI files with conda-smithy, offline and without touching git's index."""

from __future__ import annotations

import os
import shutil
import tempfile
from pathlib import Path

from ..artifacts import recipe_files
from ..bootstrap import conda_settings, toolchain
from ..bootstrap.process import Command, Log, uninterrupted

GENERATED = (
    ".ci_support",
    ".circleci",
    ".github/workflows/conda-build.yml",
    ".scripts",
)


def copy_inputs(source: Path, target: Path) -> None:
    shutil.copyfile(source / "conda-forge.yml", target / "conda-forge.yml")
    recipe_files.copy(source / "recipe", target / "recipe")


def generate(feedstock: Path) -> None:
    """Run conda-smithy in a scratch copy of the inputs."""
    log = Log(conda_settings.cache() / "logs" / "rerender.log")
    log.run("git init", ["git", "init", "--quiet"], cwd=feedstock)
    command: Command = [toolchain.tool("conda-smithy"), "rerender"]
    command += ["--no-check-uptodate", "-e", recipe_files.conda_forge_pinning()]
    log.run("conda-smithy rerender", command, cwd=feedstock)


def mirror(source: Path, target: Path, parts: tuple[str, ...]) -> list[Path]:
    """Make `parts` of `target` the same as in `source`; return what changed."""

    def files(root: Path) -> dict[Path, bytes]:
        found = (p for part in parts for p in (root / part, *(root / part).rglob("*")))
        wanted = (
            p for p in found if p.is_file() and "__pycache__" not in p.parts and p.name[0] != "."
        )
        return {path.relative_to(root): path.read_bytes() for path in wanted}

    new, old = files(source), files(target)
    changed = sorted(path for path in new.keys() | old.keys() if new.get(path) != old.get(path))
    with uninterrupted():
        for path in changed:
            if path in new:
                (target / path).parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(source / path, target / path)
                if os.access(source / path, os.X_OK):
                    shutil.copymode(source / path, target / path)
            else:
                (target / path).unlink()
    return changed


def rerender(feedstock: Path) -> list[Path]:
    with tempfile.TemporaryDirectory() as folder:
        copy_inputs(feedstock, Path(folder))
        generate(Path(folder))
        return mirror(Path(folder), feedstock, GENERATED)
