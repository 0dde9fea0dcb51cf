"""A digest of all that the recipe puts into packages, which their file names carry."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Iterator
from pathlib import Path

from . import RepackageError

RECIPE = Path(__file__).parents[1]
NUMBERING = re.compile(rb'(?m)^\{% set (build_number|contents) = "?(\w+)"? %\}\n')


def files(recipe: Path) -> Iterator[tuple[Path, bytes]]:
    """Each file with its content, the same whichever line ends a checkout has."""
    for path in sorted(recipe.rglob("*")):
        name = path.relative_to(recipe)
        litter = any(part.startswith(".") or part == "__pycache__" for part in name.parts)
        # Feedstock CI copies that licence in just before it builds.
        if path.is_file() and not litter and path.name != "recipe-scripts-license.txt":
            yield name, path.read_bytes().replace(b"\r\n", b"\n")


def of(recipe: Path = RECIPE, origin: str = "") -> str:
    """`origin` identifies a Ray other than the pinned one."""
    digest = hashlib.sha256(origin.encode())
    for name, content in files(recipe):
        if name == Path("meta.yaml"):
            content = NUMBERING.sub(b"", content)
        digest.update(bytes(name) + b"\0" + hashlib.sha256(content).digest())
    return digest.hexdigest()[:7]


def require_current(recipe: Path = RECIPE) -> None:
    stated = dict(NUMBERING.findall(dict(files(recipe))[Path("meta.yaml")]))
    if stated[b"contents"].decode() != of(recipe):
        raise RepackageError(
            "The recipe has changed and the packages' names have not, so clients would keep "
            "the old ones. Run `python3 -m feedstock renumber`, and commit meta.yaml."
        )
