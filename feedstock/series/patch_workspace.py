"""Turns Ray's patch series into git commits to edit, and the commits back into patches."""

from __future__ import annotations

import contextlib
import hashlib
import io
import re
import tempfile
import zipfile
from pathlib import Path

from recipe.repackage import digest, layout, lazy_imports, patching
from recipe.repackage.staging import add_sources
from recipe.repackage.wheels import Wheel

from ..artifacts import recipe_files, releases
from ..bootstrap.errors import FeedstockError
from ..bootstrap.process import uninterrupted
from . import patch_files
from .scratch_git import attempt, commit, git, is_rebasing

UPSTREAM, BRANCH, SHIPPED = "upstream", "patches", "shipped"
# In a workspace for another release: the recipe's release, and the series on it.
PREVIOUS, PREVIOUS_SERIES = "previous", "previous-patches"
# The state of the recipe's files that this workspace may be saved over.
STATE = ".git/recipe-state"
# The other release's version.
TARGET = ".git/ray-version"

Files = dict[Path, bytes]


def _commit_release(workspace: Path, wheel: Path) -> None:
    releases.unpack_python_files(wheel, workspace)
    commit(workspace, wheel.name, "--force")
    git(workspace, "tag", "--force", UPSTREAM)


def _add_binaries(workspace: Path, wheel: Path) -> None:
    """The wheel's other files, which git ignores. With them the tree runs on linux-64."""
    ignored = ["__pycache__/"]
    with zipfile.ZipFile(wheel) as archive:
        for member in archive.infolist():
            name = member.filename
            if not (member.is_dir() or name.endswith(".py") or layout.drop_reason(name)):
                executable = member.external_attr >> 16 & 0o111
                Path(archive.extract(member, workspace)).chmod(0o755 if executable else 0o644)
                ignored.append("/" + re.sub(r"([][*?])", r"\\\1", name))
    (workspace / ".git/info").mkdir(exist_ok=True)
    (workspace / ".git/info/exclude").write_text("\n".join(ignored) + "\n")


def _recipe_files(patches: Path) -> Files:
    folders = (patches / "ray", patches.with_name("src"))
    return {folder / name: text for folder in folders for name, text in digest.files(folder)}


def _state(files: Files, recipe: Path) -> str:
    listed = sorted((str(path.relative_to(recipe)), text) for path, text in files.items())
    return hashlib.sha256(repr(listed).encode()).hexdigest()


def create(workspace: Path, onto: str | None, patches: Path = patching.PATCHES) -> None:
    """With `onto`, the tag `upstream` is that release, and the series has yet to be rebased."""
    if workspace.exists():
        raise FeedstockError(f"{workspace} exists. Save its work and remove it, or pass --dir.")
    release = recipe_files.variable("release", patches.parent)
    pin = Wheel("ray", release, *releases.REFERENCE).pin(patches.with_name("wheels.json"))
    current = releases.reference_wheel(release, pin)
    other = releases.reference_wheel(onto) if onto else None

    workspace.parent.mkdir(parents=True, exist_ok=True)
    # Made aside, so that a workspace never lacks some of the patches.
    with tempfile.TemporaryDirectory(dir=workspace.parent, prefix=f".{workspace.name}-") as aside:
        tree = Path(aside, "tree")
        _commit_series(tree, current, patches)
        if onto and other:
            git(tree, "tag", PREVIOUS, UPSTREAM)
            git(tree, "tag", PREVIOUS_SERIES, BRANCH)
            git(tree, "switch", "--detach", UPSTREAM)
            git(tree, "rm", "-r", "--quiet", ".")
            _commit_release(tree, other)
            git(tree, "switch", BRANCH)
            (tree / TARGET).write_text(onto)
        else:
            _commit_as_shipped(tree)
        _add_binaries(tree, other or current)
        (tree / STATE).write_text(_state(_recipe_files(patches), patches.parent))
        tree.rename(workspace)


def target_of(workspace: Path) -> str | None:
    return (workspace / TARGET).read_text() if (workspace / TARGET).exists() else None


def edit(workspace: Path, onto: str | None, patches: Path = patching.PATCHES) -> None:
    create(workspace, onto and releases.resolve(onto), patches)
    print(f"After the tag {UPSTREAM} in {workspace} come recipe/src, and a commit for each patch.")
    print("When they are right, run `python3 -m feedstock patches save`.")
    if onto:
        git(workspace, "rebase", UPSTREAM, BRANCH)


def _commit_series(tree: Path, wheel: Path, patches: Path) -> None:
    tree.mkdir()
    git(tree, "init", f"--initial-branch={BRANCH}")
    _commit_release(tree, wheel)
    for output in patches.with_name("src").glob("*/"):
        add_sources(output.name, tree, output.parent)
    commit(tree, "Add recipe/src", "--force")
    for patch in patching.series("ray", patches):
        with contextlib.redirect_stdout(io.StringIO()):
            patching.apply_series(tree, [patch])
        commit(tree, f"{patch_files.header_of(patch)[0]}Topic: {patch.parent.name}\n")


def _commit_as_shipped(tree: Path) -> None:
    """On a branch of its own, because no patch may depend on the rewritten lines."""
    git(tree, "switch", "--create", SHIPPED)
    with contextlib.redirect_stdout(io.StringIO()):
        lazy_imports.defer_in(tree / "ray")
    commit(tree, "Defer imports, as every build does")
    git(tree, "switch", BRANCH)


def files_for_recipe(workspace: Path, patches: Path) -> Files:
    """What recipe/patches/ray and recipe/src must hold to be the same as the workspace."""
    _require_finished(workspace)
    old = _recipe_files(patches)
    rays = set(git(workspace, "ls-tree", "-rz", "--name-only", UPSTREAM).split("\0"))
    own = [name for name in git(workspace, "ls-files", "-z").split("\0")[:-1] if name not in rays]
    series = _series(workspace, rays, patches / "ray")
    new = {patches / "ray" / name: text.encode() for name, text in series.items()}
    new[patches / "ray" / "series"] = "".join(f"{name}\n" for name in series).encode()
    new.update({_home(name, patches): (workspace / name).read_bytes() for name in own})

    if (workspace / STATE).read_text() not in ("saving", _state(old, patches.parent)):
        raise _cannot_save(workspace, "is older than a change to recipe/patches or recipe/src")
    return new


def write(new: Files, patches: Path) -> None:
    old = _recipe_files(patches)
    for path, text in new.items():
        if old.get(path) != text:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(text)
    for path in old.keys() - new.keys():
        path.unlink()


def save(workspace: Path, patches: Path = patching.PATCHES) -> None:
    new = files_for_recipe(workspace, patches)
    with uninterrupted():
        (workspace / STATE).write_text("saving")
        write(new, patches)
        (workspace / STATE).write_text(_state(new, patches.parent))
    count = sum(path.suffix == ".patch" for path in new)
    print(f"Saved {count} patches, and {len(new) - count - 1} files of recipe/src.")


def _cannot_save(workspace: Path, why: str) -> FeedstockError:
    return FeedstockError(
        f"{workspace} {why}, so saving it would lose work. Make another with "
        "`patches edit --dir NEW`, and carry your commits over with git."
    )


def _require_finished(workspace: Path) -> None:
    if not (workspace / STATE).exists():
        raise FeedstockError(f"{workspace} is no workspace. Run `patches edit` first.")
    if git(workspace, "status", "--porcelain") or is_rebasing(workspace):
        raise FeedstockError(f"Commit your changes in {workspace}, or finish the rebase, first.")
    on_branch = git(workspace, "branch", "--show-current").strip() not in ("", SHIPPED)
    if not on_branch or git(workspace, "rev-list", f"HEAD..{UPSTREAM}"):
        raise FeedstockError(f"Run `git rebase {UPSTREAM} {BRANCH}` in {workspace} first.")


def _home(name: str, patches: Path) -> Path:
    """Where in recipe/src a file belongs: with the output that has it, or its package."""
    outputs = sorted(patches.with_name("src").glob("*/"))
    for part in (name, name.partition("/")[0]):
        for output in outputs:
            if (output / part).exists():
                return output / name
    return patches.with_name("src") / "ray-core" / name


def _series(workspace: Path, rays: set[str], folder: Path) -> dict[str, str]:
    """A patch for each commit that changes any of Ray's own files."""
    series: dict[str, str] = {}
    for sha in git(workspace, "rev-list", "--reverse", f"{UPSTREAM}..HEAD").split():
        compare = ("diff-tree", "-r", "--no-renames", f"{sha}^", sha)
        changed = [n for n in git(workspace, *compare, "--name-only").splitlines() if n in rays]
        if not changed:
            continue
        message = git(workspace, "log", "-1", "--format=%B", sha).strip() + "\n"
        options = ("--patch", "--unified=3", "--no-ext-diff", "--src-prefix=a/", "--dst-prefix=b/")
        name, text = patch_files.render(message, git(workspace, *compare, *options, "--", *changed))
        if name in series:
            raise FeedstockError(f"Two commits would be saved as {name}. Join them, or reword one.")
        same = _still_serves(folder / name, text, workspace, sha, changed)
        series[name] = (folder / name).read_text("utf-8") if same else text
    return series


def _still_serves(patch: Path, text: str, workspace: Path, sha: str, files: list[str]) -> bool:
    """Whether `text` has only moved, and `patch` would land in the same places."""
    old = patch.read_text("utf-8") if patch.exists() else ""
    if old == text or patch_files.without_positions(old) != patch_files.without_positions(text):
        return old == text
    with tempfile.TemporaryDirectory() as folder:
        for name in files:
            Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
            Path(folder, name).write_text(git(workspace, "show", f"{sha}^:{name}"), "utf-8")
        return patching.try_patch(Path(folder), patch) is None and all(
            Path(folder, name).read_text("utf-8")
            == attempt(workspace, "show", f"{sha}:{name}").stdout
            for name in files
        )
