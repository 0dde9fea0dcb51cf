"""Gives changed packages new file names and a higher build number, so that updates arrive."""

from __future__ import annotations

import re
from collections.abc import Iterable
from pathlib import Path

from recipe.repackage import digest

from ..artifacts import recipe_files
from ..bootstrap.origins import Origin

CORE = re.compile(r"ray-core-(.+)-(?:(wheel|source)_)?py\d+_(?:h(\w+)_)?(\d+)\.conda")


def renumber(recipe: Path) -> bool:
    """Record the recipe's digest; return whether it had changed."""
    contents = digest.of(recipe)
    if contents == recipe_files.variable("contents", recipe):
        return False
    _record(recipe, contents, int(recipe_files.variable("build_number", recipe)) + 1)
    return True


def number_copy(recipe: Path, origin: Origin, folders: Iterable[Path]) -> None:
    """Number a build's own copy of the recipe above whatever else `folders` hold."""
    renumber(recipe)
    contents = digest.of(recipe, origin.identity)
    version = origin.variables.get("RAY_VERSION", recipe_files.variable("release", recipe))
    numbers = [int(recipe_files.variable("build_number", recipe))]
    for file in (file for folder in folders for file in folder.glob("ray-core-*")):
        found = CORE.fullmatch(file.name)
        if found and (found[1], found[2] or "pinned") == (version, origin.kind):
            numbers.append(int(found[4]) + (found[3] != contents))
    _record(recipe, contents, max(numbers))


def _record(recipe: Path, contents: str, number: int) -> None:
    recipe_files.set_variable("build_number", str(number), recipe)
    recipe_files.set_variable("contents", contents, recipe)
