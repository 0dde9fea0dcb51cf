"""Turns Ray's patch series into git commits to edit, and the commits back into patches."""

from __future__ import annotations

import re
import subprocess
from pathlib import Path

from recipe.repackage import patching
from recipe.repackage.wheels import Wheel

from . import recipe_files, releases
from .errors import FeedstockError
from .process import uninterrupted

UPSTREAM = "upstream"
HEADER = re.compile(
    r"(?P<subject>.+)\n\n(?P<reason>(?s:.+))\n\n"
    r"Status: (?P<status>upstreamable|packaging)\nTest: (?P<test>\S+)\n"
    r"(Symptom: (?P<symptom>.+)\n)?"
)


def message_of(patch: Path) -> str:
    return patch.read_text("utf-8").partition("\n---\n")[0] + "\n"


def _git(workspace: Path, *arguments: str | Path) -> str:
    # The workspace is scratch: its commits need no author, signature or hook.
    settings = ("user.name=feedstock", "user.email=", "commit.gpgsign=false", "core.hooksPath=")
    options = [part for setting in settings for part in ("-c", setting)]
    run = subprocess.run(
        ["git", "-C", workspace, *options, *arguments], capture_output=True, text=True, check=False
    )
    if run.returncode:
        raise FeedstockError(
            f"git {arguments[0]} stopped in {workspace}:\n{run.stdout}{run.stderr}"
        )
    return run.stdout


def _commit_release(workspace: Path, wheel: Path) -> None:
    releases.unpack_python_files(wheel, workspace)
    _git(workspace, "add", "--all", "--force")
    _git(workspace, "commit", "--allow-empty", "-m", wheel.name)
    _git(workspace, "tag", "--force", UPSTREAM)


def edit(workspace: Path, onto: str | None, patches: Path = patching.PATCHES) -> None:
    if workspace.exists():
        raise FeedstockError(f"{workspace} exists. Save its work and remove it, or pass --dir.")
    release = recipe_files.variable("release")
    current = releases.reference_wheel(release, Wheel("ray", release, *releases.REFERENCE).pin())
    other = releases.reference_wheel(releases.resolve(onto)) if onto else None

    workspace.mkdir(parents=True)
    _git(workspace, "init", "--initial-branch=patches")
    _commit_release(workspace, current)
    for patch in patching.series("ray", patches):
        patching.apply_series(workspace, [patch])
        _git(workspace, "add", "--all", "--force")
        _git(workspace, "commit", "-m", message_of(patch))
    print(f"Each patch is a commit in {workspace}, after the tag {UPSTREAM}.")
    print("When they are right, run `python -m feedstock patches save`.")
    if other:
        _git(workspace, "switch", "--detach", UPSTREAM)
        _git(workspace, "rm", "-r", "--quiet", ".")
        _commit_release(workspace, other)
        _git(workspace, "rebase", UPSTREAM, "patches")


def save(workspace: Path, patches: Path = patching.PATCHES) -> None:
    if not (workspace / ".git").is_dir():
        raise FeedstockError(f"{workspace} is no workspace. Run `patches edit` first.")
    if _git(workspace, "status", "--porcelain") or any(workspace.glob(".git/rebase-*")):
        raise FeedstockError(f"Commit your changes in {workspace}, or finish the rebase, first.")
    series = {}
    commits = _git(workspace, "rev-list", "--reverse", f"{UPSTREAM}..HEAD").split()
    for number, commit in enumerate(commits, 1):
        message = _git(workspace, "log", "-1", "--format=%B", commit).strip() + "\n"
        header = HEADER.fullmatch(message)
        if not header:
            raise FeedstockError(
                f"Reword '{message.splitlines()[0]}': a patch needs a subject, its reason, "
                "`Status: upstreamable` or `packaging`, and `Test: FILE::NAME`."
            )
        options = ("--no-ext-diff", "--no-renames", "--src-prefix=a/", "--dst-prefix=b/")
        diff = _git(workspace, "diff-tree", "--patch", *options, f"{commit}^", commit)
        name = re.sub(r"\W+", "-", header["subject"].lower()).strip("-")
        # Blob ids would change with every release.
        series[f"{number:04}-{name}.patch"] = (
            message + "---\n" + re.sub(r"(?m)^index .*\n", "", diff)
        )
    with uninterrupted():
        for name, text in series.items():
            (patches / "ray" / name).write_text(text, "utf-8")
        for patch in patching.series("ray", patches):
            if patch.name not in series:
                patch.unlink()
    print(f"Saved {len(series)} patches.")
