"""Turns Ray's patch series into git commits to edit, and the commits back into patches."""

from __future__ import annotations

import contextlib
import hashlib
import io
import re
import subprocess
import tempfile
import zipfile
from pathlib import Path

from recipe.repackage import digest, layout, lazy_imports, patching
from recipe.repackage.staging import add_sources
from recipe.repackage.wheels import Wheel

from . import recipe_files, releases
from .errors import FeedstockError
from .process import uninterrupted

UPSTREAM, BRANCH, SHIPPED = "upstream", "patches", "shipped"
HEADER = re.compile(
    r"(?P<subject>.+)\n\n(?P<reason>(?s:.+))\n\n"
    r"Status: (?P<status>upstreamable|packaging)\nTest: (?P<test>\S+)\n"
    r"(Symptom: (?P<symptom>.+)\n)?(Context: (?P<context>[12])\n)?"
)
# The state of the recipe's files that this workspace may be saved over.
STATE = ".git/recipe-state"
# The workspace is scratch: its commits need no author, signature or hook.
GIT_SETTINGS = (
    "user.name=feedstock",
    "user.email=",
    "commit.gpgsign=false",
    "tag.gpgsign=false",
    "core.hooksPath=",
    "core.autocrlf=false",
    "gc.auto=0",
)

Files = dict[Path, bytes]


def message_of(patch: Path) -> str:
    return patch.read_text("utf-8").partition("\n---\n")[0] + "\n"


def _git(workspace: Path, *arguments: str | Path) -> str:
    options = [part for setting in GIT_SETTINGS for part in ("-c", setting)]
    run = subprocess.run(
        ["git", "-C", workspace, *options, *arguments], capture_output=True, text=True, check=False
    )
    if run.returncode:
        raise FeedstockError(
            f"git {arguments[0]} stopped in {workspace}:\n{run.stdout}{run.stderr}"
        )
    return run.stdout


def _commit(workspace: Path, message: str, *options: str) -> None:
    _git(workspace, "add", "--all", *options)
    _git(workspace, "commit", "--allow-empty", "--cleanup=whitespace", "-m", message)


def _commit_release(workspace: Path, wheel: Path) -> None:
    releases.unpack_python_files(wheel, workspace)
    _commit(workspace, wheel.name, "--force")
    _git(workspace, "tag", "--force", UPSTREAM)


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


def edit(workspace: Path, onto: str | None, patches: Path = patching.PATCHES) -> None:
    if workspace.exists():
        raise FeedstockError(f"{workspace} exists. Save its work and remove it, or pass --dir.")
    release = recipe_files.variable("release")
    current = releases.reference_wheel(release, Wheel("ray", release, *releases.REFERENCE).pin())
    other = releases.reference_wheel(releases.resolve(onto)) if onto else None

    workspace.parent.mkdir(parents=True, exist_ok=True)
    # Made aside, so that a workspace never lacks some of the patches.
    with tempfile.TemporaryDirectory(dir=workspace.parent, prefix=f".{workspace.name}-") as aside:
        tree = Path(aside, "tree")
        _commit_series(tree, current, patches)
        if other:
            _git(tree, "switch", "--detach", UPSTREAM)
            _git(tree, "rm", "-r", "--quiet", ".")
            _commit_release(tree, other)
            _git(tree, "switch", BRANCH)
        else:
            _commit_as_shipped(tree)
        _add_binaries(tree, other or current)
        (tree / STATE).write_text(_state(_recipe_files(patches), patches.parent))
        tree.rename(workspace)
    print(f"After the tag {UPSTREAM} in {workspace} come recipe/src, and a commit for each patch.")
    print("When they are right, run `python -m feedstock patches save`.")
    if other:
        _git(workspace, "rebase", UPSTREAM, BRANCH)


def _commit_series(tree: Path, wheel: Path, patches: Path) -> None:
    tree.mkdir()
    _git(tree, "init", f"--initial-branch={BRANCH}")
    _commit_release(tree, wheel)
    for output in patches.with_name("src").glob("*/"):
        add_sources(output.name, tree, output.parent)
    _commit(tree, "Add recipe/src", "--force")
    for patch in patching.series("ray", patches):
        patching.apply_series(tree, [patch])
        _commit(tree, message_of(patch))


def _commit_as_shipped(tree: Path) -> None:
    """On a branch of its own, because no patch may depend on the rewritten lines."""
    _git(tree, "switch", "--create", SHIPPED)
    with contextlib.redirect_stdout(io.StringIO()):
        lazy_imports.defer_in(tree / "ray")
    _commit(tree, "Defer imports, as every build does")
    _git(tree, "switch", BRANCH)


def save(workspace: Path, patches: Path = patching.PATCHES) -> None:
    _require_finished(workspace)
    old = _recipe_files(patches)
    rays = set(_git(workspace, "ls-tree", "-rz", "--name-only", UPSTREAM).split("\0"))
    own = [name for name in _git(workspace, "ls-files", "-z").split("\0")[:-1] if name not in rays]
    series = _series(workspace, rays)
    new = {patches / "ray" / name: text.encode() for name, text in series.items()}
    new.update({_home(name, patches): (workspace / name).read_bytes() for name in own})

    state_file = workspace / STATE
    if not state_file.exists():
        # A workspace of an earlier release, which could be left with half of the series.
        if len(series) < len(patching.series("ray", patches)):
            raise _cannot_save(workspace, "has fewer patches than the recipe")
        new = {**{p: text for p, text in old.items() if p.suffix != ".patch"}, **new}
    elif state_file.read_text() not in ("saving", _state(old, patches.parent)):
        raise _cannot_save(workspace, "is older than a change to recipe/patches or recipe/src")
    with uninterrupted():
        state_file.write_text("saving")
        for path, text in new.items():
            if old.get(path) != text:
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(text)
        for path in old.keys() - new.keys():
            path.unlink()
        state_file.write_text(_state(new, patches.parent))
    print(f"Saved {len(series)} patches, and {len(own)} files of recipe/src.")


def _cannot_save(workspace: Path, why: str) -> FeedstockError:
    return FeedstockError(
        f"{workspace} {why}, so saving it would lose work. Make another with "
        "`patches edit --dir NEW`, and carry your commits over with git."
    )


def _require_finished(workspace: Path) -> None:
    if not (workspace / ".git").is_dir():
        raise FeedstockError(f"{workspace} is no workspace. Run `patches edit` first.")
    if _git(workspace, "status", "--porcelain") or any(workspace.glob(".git/rebase-*")):
        raise FeedstockError(f"Commit your changes in {workspace}, or finish the rebase, first.")
    on_branch = _git(workspace, "branch", "--show-current").strip() not in ("", SHIPPED)
    if not on_branch or _git(workspace, "rev-list", f"HEAD..{UPSTREAM}"):
        raise FeedstockError(f"Run `git rebase {UPSTREAM} {BRANCH}` in {workspace} first.")


def _home(name: str, patches: Path) -> Path:
    """Where in recipe/src a file belongs: with the output that has it, or its package."""
    outputs = sorted(patches.with_name("src").glob("*/"))
    for part in (name, name.partition("/")[0]):
        for output in outputs:
            if (output / part).exists():
                return output / name
    return patches.with_name("src") / "ray-core" / name


def _series(workspace: Path, rays: set[str]) -> dict[str, str]:
    """A patch for each commit that changes any of Ray's own files."""
    series: dict[str, str] = {}
    for commit in _git(workspace, "rev-list", "--reverse", f"{UPSTREAM}..HEAD").split():
        compare = ("diff-tree", "-r", "--no-renames", f"{commit}^", commit)
        changed = [n for n in _git(workspace, *compare, "--name-only").splitlines() if n in rays]
        if not changed:
            continue
        message = _git(workspace, "log", "-1", "--format=%B", commit).strip() + "\n"
        header = HEADER.fullmatch(message)
        if not header:
            raise FeedstockError(
                f"Reword '{message.splitlines()[0]}': a patch needs a subject, its reason, "
                "`Status: upstreamable` or `packaging`, `Test: FILE::NAME` and `Symptom: REGEX`."
            )
        options = ("--patch", "--no-ext-diff", "--src-prefix=a/", "--dst-prefix=b/")
        context = f"--unified={header['context'] or 3}"
        diff = _git(workspace, *compare, *options, context, "--", *changed)
        name = re.sub(r"\W+", "-", header["subject"].lower()).strip("-")
        # Blob ids would change with every release.
        text = message + "---\n" + re.sub(r"(?m)^index .*\n", "", diff)
        series[f"{len(series) + 1:04}-{name}.patch"] = text
    return series
