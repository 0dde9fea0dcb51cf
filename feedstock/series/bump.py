"""Moves the recipe to another Ray release. Until all is right, only a workspace changes."""

from __future__ import annotations

import contextlib
import functools
import io
import json
import re
import tempfile
from pathlib import Path

from recipe.repackage import RepackageError, digest, lazy_imports, patching
from recipe.repackage.wheels import Wheel, sha256

from ..artifacts import recipe_files, releases, requirements
from ..artifacts.requirements import Difference
from ..bootstrap import conda_settings, configs
from ..bootstrap.configs import Config
from ..bootstrap.errors import FeedstockError
from ..bootstrap.process import remove, uninterrupted
from ..upkeep import rerender
from . import bump_report, patch_pages, patch_workspace, rebasing, used_names
from .ray_source import Source
from .scratch_git import git, is_rebasing

REPORT = "bump-report.md"


def bump(requested: str | None, feedstock: Path, workspace: Path | None = None) -> None:
    workspace = workspace or feedstock / "patch-workspace"
    if not requested:
        raise FeedstockError("Say which release to follow, such as 2.60.1, or latest.")
    version = releases.resolve(requested)
    if version == recipe_files.variable("release", feedstock / "recipe"):
        print(f"The recipe is at Ray {version} already.")
        return
    if under_way := patch_workspace.target_of(workspace):
        raise FeedstockError(f"A bump to Ray {under_way} is under way. {_ways_on(workspace)}")
    if workspace.exists():
        # Someone's edits. A name of its own keeps them safe.
        return bump(version, feedstock, _beside(workspace))
    _fetch(version)  # First, so that a release without our wheels leaves nothing behind.
    print(f"Rebasing the patches onto Ray {version}, in {workspace}", flush=True)
    patch_workspace.create(workspace, version, feedstock / "recipe" / "patches")
    resume(version, feedstock, workspace)


def _beside(workspace: Path) -> Path:
    return workspace.with_name(f"{workspace.name}-bump")


def _stopped(requested: str | None, workspace: Path) -> Path:
    for folder in (workspace, _beside(workspace)):
        if version := patch_workspace.target_of(folder):
            if requested not in (None, "latest") and releases.resolve(requested or "") != version:
                raise FeedstockError(f"The bump in {folder} is to Ray {version}. Name that one.")
            return folder
    raise FeedstockError(f"No bump is under way in {workspace}. Start one with `bump VERSION`.")


def _ways_on(workspace: Path) -> str:
    command = f"python3 -m feedstock bump {patch_workspace.target_of(workspace)}"
    return f"Run `{command} --continue` to go on, or `{command} --abort` to leave nothing."


def abort(requested: str | None, feedstock: Path, workspace: Path) -> None:
    remove(_stopped(requested, workspace))
    print(f"The recipe stays at Ray {recipe_files.variable('release', feedstock / 'recipe')}.")


def resume(requested: str | None, feedstock: Path, workspace: Path) -> None:
    workspace = _stopped(requested, workspace)
    try:
        rebasing.carry_on(workspace)
        finish(feedstock, workspace)
    except (FeedstockError, RepackageError) as error:
        raise FeedstockError(f"{error}\nThe recipe is unchanged. {_ways_on(workspace)}") from None


def finish(feedstock: Path, workspace: Path) -> None:
    """Saves the version and the rebased patches together, and removes the workspace."""
    version = patch_workspace.target_of(workspace) or ""
    previous = recipe_files.variable("release", feedstock / "recipe")
    if not is_rebasing(workspace):
        _commit_edits_to_our_modules(workspace)
    files = patch_workspace.files_for_recipe(workspace, feedstock / "recipe" / "patches")
    ours = {
        str(path.relative_to(feedstock)): text.decode()
        for path, text in files.items()
        if path.suffix == ".py"
    }
    wheels = _fetch(version)
    reference = wheels[configs.find(*releases.REFERENCE)]
    sources = Source.of_wheel(_pinned_reference(feedstock)), Source.of_wheel(reference)
    if gone := used_names.gone(ours, *sources):
        listed = "".join(f"\n  {line}" for line in gone)
        raise FeedstockError(
            f"Ray {version} lacks names that our modules use:{listed}\n"
            f"Edit those modules in {workspace}."
        )

    with tempfile.TemporaryDirectory() as folder:
        copy, tree = Path(folder, "feedstock"), Path(folder, "ray")
        copy.mkdir()
        rerender.copy_inputs(feedstock, copy)
        recipe = copy / "recipe"
        moved = {copy / path.relative_to(feedstock): text for path, text in files.items()}
        patch_workspace.write(moved, recipe / "patches")
        releases.unpack_python_files(reference, tree)
        with contextlib.redirect_stdout(io.StringIO()):  # As a build will.
            try_patches(tree, recipe, version)
            lazy_imports.defer_in(tree / "ray")

        _pin(wheels, recipe)
        recipe_files.set_variable("release", version, recipe)
        recipe_files.set_variable("commit", releases.commit_of(reference), recipe)
        recipe_files.set_variable("build_number", "0", recipe)
        changes = [str(difference) for difference in _differences(wheels, recipe)]
        left = align_requirements(wheels, recipe)
        changes = [line for line in changes if not any(todo.startswith(line) for todo in left)]
        changes += [f"To do by hand in recipe/meta.yaml: {line}" for line in left]
        recipe_files.set_variable("contents", digest.of(recipe), recipe)
        outcomes = rebasing.outcomes(workspace)
        report = bump_report.write((previous, version), outcomes, changes, workspace, ours, sources)

        print("Rerendering", flush=True)
        rerender.generate(copy)
        with uninterrupted():
            changed = rerender.mirror(copy, feedstock, ("recipe", *rerender.GENERATED))
            patch_pages.write(feedstock)
            (feedstock / REPORT).write_text(report, "utf-8")
            remove(workspace)
    print(f"Now at Ray {version}. Changed: {', '.join(map(str, changed))}")
    for title, subjects in outcomes.items():
        if subjects:
            print(f"{title}:", *subjects, sep="\n  ")
    if left:
        print("Change these by hand in recipe/meta.yaml:", *left, sep="\n  ")
    print(f"Read {REPORT}, and then run the tests and `compare`.")


def _pinned_reference(feedstock: Path) -> Path:
    release = recipe_files.variable("release", feedstock / "recipe")
    pin = Wheel("ray", release, *releases.REFERENCE).pin(feedstock / "recipe" / "wheels.json")
    return releases.reference_wheel(release, pin)


def _commit_edits_to_our_modules(workspace: Path) -> None:
    """They belong to no patch, so they need no message."""
    rays = set(git(workspace, "ls-tree", "-r", "--name-only", patch_workspace.UPSTREAM).split("\n"))
    if edited := set(git(workspace, "diff", "--name-only", "HEAD").splitlines()) - rays:
        git(workspace, "commit", "-m", "Edit recipe/src", "--", *sorted(edited))


@functools.cache
def _fetch(version: str) -> dict[Config, Path]:
    wheels = {}
    for config in configs.all_configs():
        wheel = Wheel("ray", version, config.platform, config.python)
        print(f"Fetching {wheel}", flush=True)
        wheels[config] = wheel.fetch(conda_settings.cache(), digest=None)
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
            listing = patch.parents[1] / "series"
            listing.write_text(
                listing.read_text().replace(f"{patch.parent.name}/{patch.name}\n", "")
            )
        elif complaint := patching.try_patch(tree, patch):
            conflicts += 1
            failures = [line for line in complaint.splitlines() if "succeeded" not in line]
            print(f"CONFLICTS       {patch.name}", *failures, sep="\n    ")
        else:
            print(f"applies         {patch.name}")
    if conflicts:
        raise FeedstockError(
            f"{conflicts} of the patches conflict with Ray {version}, so nothing was changed. "
            f"Rebase them with `python3 -m feedstock patches edit --ray {version}`."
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
