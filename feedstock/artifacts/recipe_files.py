"""Reads the recipe: its pinned versions, and its outputs as conda-build renders them."""

from __future__ import annotations

import contextlib
import io
import re
import warnings
from pathlib import Path
from typing import Any

from recipe.repackage import digest
from recipe.repackage.wheels import Wheel

from .. import RECIPE
from ..bootstrap.configs import Config
from ..bootstrap.errors import FeedstockError
from ..bootstrap.toolchain import tool

VERSION_VARIABLES = {
    "ray": "release",
    "tensorflow": "tensorflow_version",
    "tensorflow-metal": "metal_version",
}


def _assignment(name: str) -> str:
    return rf'(\{{% set {name} = "?)([^"\s]+)'


def variable(name: str, recipe: Path = RECIPE) -> str:
    return str(re.findall(_assignment(name), (recipe / "meta.yaml").read_text())[0][1])


def output_names() -> list[str]:
    """Those of every platform and Python."""
    return re.findall(r"(?m)^  - name: (\S+)$", (RECIPE / "meta.yaml").read_text())


def set_variable(name: str, value: str, recipe: Path) -> None:
    meta = recipe / "meta.yaml"
    text, found = re.subn(_assignment(name), rf"\g<1>{value}", meta.read_text(), count=1)
    if not found:
        raise FeedstockError(f"recipe/meta.yaml sets no variable `{name}`. Put that line back.")
    meta.write_text(text)


def copy(recipe: Path, target: Path) -> None:
    """A writable copy with Unix line ends, whatever the checkout has."""
    for name, content in digest.files(recipe):
        (target / name).parent.mkdir(parents=True, exist_ok=True)
        (target / name).write_bytes(content)


def pinned_wheels(config: Config) -> list[Wheel]:
    wheels = (
        Wheel(project, variable(name), config.platform, config.python)
        for project, name in VERSION_VARIABLES.items()
    )
    return [wheel for wheel in wheels if wheel.pin()]


def conda_forge_pinning() -> Path:
    return tool("python").parents[1] / "conda_build_config.yaml"


def render(config: Config, recipe: Path = RECIPE, origin: str = "pinned") -> dict[str, Any]:
    """conda-build's metadata of each output, without solving anything."""
    from conda_build import api

    with contextlib.redirect_stdout(io.StringIO()), warnings.catch_warnings(action="ignore"):
        rendered = api.render(
            str(recipe),
            variant_config_files=[str(config.file)],
            exclusive_config_files=[str(conda_forge_pinning())] if origin == "source" else [],
            variants={"ray_origin": [origin]},
            finalize=False,
            bypass_env_check=True,
            verbose=False,
        )
    return {metadata.name(): metadata for metadata, _, _ in rendered}


def run_requirements(config: Config, recipe: Path = RECIPE) -> dict[str, list[str]]:
    return {
        name: list(metadata.get_value("requirements/run"))
        for name, metadata in render(config, recipe).items()
    }
