"""Moves the recipe to another Ray release: in a copy first, so a failure changes nothing."""

from __future__ import annotations

import json
import re
import tempfile
from pathlib import Path

from recipe.repackage import digest, patching
from recipe.repackage.wheels import Wheel, sha256

from . import configs, recipe_files, releases, requirements, rerender, toolchain
from .configs import Config
from .errors import FeedstockError
from .requirements import Difference


def bump(requested: str, feedstock: Path) -> None:
    version = releases.resolve(requested)
    if version == recipe_files.variable("release", feedstock / "recipe"):
        print(f"The recipe is at Ray {version} already.")
        return
    with tempfile.TemporaryDirectory() as folder:
        copy, tree = Path(folder, "feedstock"), Path(folder, "ray")
        copy.mkdir()
        rerender.copy_inputs(feedstock, copy)
        recipe = copy / "recipe"

        wheels = _fetch(version)
        reference = wheels[configs.find(*releases.REFERENCE)]
        releases.unpack_python_files(reference, tree)
        try_patches(tree, recipe, version)

        _pin(wheels, recipe)
        recipe_files.set_variable("release", version, recipe)
        recipe_files.set_variable("commit", releases.commit_of(reference), recipe)
        recipe_files.set_variable("build_number", "0", recipe)
        left = align_requirements(wheels, recipe)
        recipe_files.set_variable("contents", digest.of(recipe), recipe)

        print("Rerendering", flush=True)
        rerender.generate(copy)
        changed = rerender.mirror(copy, feedstock, ("recipe", *rerender.GENERATED))
    print(f"Now at Ray {version}. Changed: {', '.join(map(str, changed))}")
    if left:
        print("Change these by hand in recipe/meta.yaml:", *left, sep="\n  ")


def _fetch(version: str) -> dict[Config, Path]:
    wheels = {}
    for config in configs.all_configs():
        wheel = Wheel("ray", version, config.platform, config.python)
        print(f"Fetching {wheel}", flush=True)
        wheels[config] = wheel.fetch(toolchain.cache(), digest=None)
    return wheels


def _pin(wheels: dict[Config, Path], recipe: Path) -> None:
    file = recipe / "wheels.json"
    pins = json.loads(file.read_text())
    pins["ray"] = {}
    for config, wheel in wheels.items():
        pins["ray"].setdefault(config.platform, {})[config.python] = sha256(wheel)
    file.write_text(json.dumps(pins, indent=2) + "\n")


def try_patches(tree: Path, recipe: Path, version: str) -> None:
    """Apply the series to `tree`, and remove the patches that upstream has taken."""
    conflicts = 0
    for patch in patching.series("ray", recipe / "patches"):
        # Backwards first: a patch that only adds lines may also apply a second time.
        if patching.try_patch(tree, patch, reverse=True) is None:
            patching.try_patch(tree, patch)
            print(f"taken upstream  {patch.name} (removed)")
            patch.unlink()
        elif complaint := patching.try_patch(tree, patch):
            conflicts += 1
            failures = [line for line in complaint.splitlines() if "succeeded" not in line]
            print(f"CONFLICTS       {patch.name}", *failures, sep="\n    ")
        else:
            print(f"applies         {patch.name}")
    if conflicts:
        raise FeedstockError(
            f"{conflicts} of the patches conflict with Ray {version}, so nothing was changed. "
            f"Rebase them with `python -m feedstock patches edit --ray {version}`."
        )


def _differences(wheels: dict[Config, Path], recipe: Path) -> dict[Difference, list[Config]]:
    found: dict[Difference, list[Config]] = {}
    for config, wheel in wheels.items():
        depends = recipe_files.run_requirements(config, recipe)
        for difference in requirements.differences("ray", wheel, depends, config):
            if not difference.reason:
                found.setdefault(difference, []).append(config)
    return found


def align_requirements(wheels: dict[Config, Path], recipe: Path) -> list[str]:
    """Rewrite versions that differ alike in every config; return what is left."""
    meta, left = recipe / "meta.yaml", []
    rewritten: set[tuple[str | None, str | None]] = set()
    differences = _differences(wheels, recipe)
    for difference, where in differences.items():
        change = (difference.recipe, difference.wheel)
        if all(change) and len(where) == len(wheels):
            text = _rewrite(meta.read_text(), difference)
            if text != meta.read_text():
                meta.write_text(text)
                rewritten.add(change)
                print(difference)
    for difference, where in differences.items():
        # An output inherits a rewritten line from the sibling that states it.
        if (difference.recipe, difference.wheel) not in rewritten:
            only = "" if len(where) == len(wheels) else f" (for {'; '.join(map(str, where))})"
            left.append(f"{difference}{only}")
    return left


def _rewrite(meta: str, difference: Difference) -> str:
    output = rf"(?ms)^  - name: {difference.output}$.*?(?=^  - name: |^\S)"
    line = rf"(?m)^( +- ){re.escape(str(difference.recipe))}$"
    return re.sub(output, lambda m: re.sub(line, rf"\g<1>{difference.wheel}", m[0]), meta)
