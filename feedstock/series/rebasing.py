"""Carries a workspace's series over to another release, as far as git can by itself."""

from __future__ import annotations

import re
from pathlib import Path

from ..bootstrap.errors import FeedstockError
from . import patch_files
from .patch_workspace import BRANCH, PREVIOUS, PREVIOUS_SERIES, UPSTREAM
from .scratch_git import attempt, git, is_rebasing

# Each holds the subjects of such patches, one a line.
LEFT_OUT, RESOLVED = ".git/left-out", ".git/resolved"


class Conflict(FeedstockError):
    pass


def _note(workspace: Path, file: str, subject: str) -> None:
    with (workspace / file).open("a", encoding="utf-8") as notes:
        print(subject, file=notes)


def _noted(workspace: Path, file: str) -> list[str]:
    path = workspace / file
    return list(dict.fromkeys(path.read_text("utf-8").splitlines())) if path.exists() else []


def _unmerged(workspace: Path) -> list[str]:
    return git(workspace, "diff", "--name-only", "--diff-filter=U").splitlines()


def _take_resolution(workspace: Path) -> None:
    """So that a person need only edit the files."""
    for file in git(workspace, "diff", "--name-only", "HEAD").splitlines():
        path = workspace / file
        if path.exists() and re.search(r"(?m)^(<{7}|>{7}) ", path.read_text("utf-8")):
            raise Conflict(f"{path} still has the marks of a conflict. Edit it, and go on again.")
    git(workspace, "add", "--update")


def carry_on(workspace: Path) -> None:
    """Raises Conflict where a person is needed. An optional patch that conflicts is left out."""
    if is_rebasing(workspace):
        _take_resolution(workspace)
        step = attempt(workspace, "rebase", "--continue")
    elif git(workspace, "rev-list", f"HEAD..{UPSTREAM}"):
        step = attempt(workspace, "rebase", "--merge", "--empty=drop", UPSTREAM, BRANCH)
    else:
        return
    while step.returncode:
        if not (files := _unmerged(workspace)):
            raise FeedstockError(f"git rebase stopped in {workspace}:\n{step.stdout}{step.stderr}")
        message = git(workspace, "log", "-1", "--format=%B", "REBASE_HEAD").strip() + "\n"
        header, subject = patch_files.HEADER.fullmatch(message), message.splitlines()[0]
        if not (header and header["optional"]):
            _note(workspace, RESOLVED, subject)
            listed = "".join(f"\n  {workspace / file}" for file in files)
            raise Conflict(f"'{subject}' conflicts with upstream in:{listed}\nEdit them.")
        _note(workspace, LEFT_OUT, subject)
        step = attempt(workspace, "rebase", "--skip")


def outcomes(workspace: Path) -> dict[str, list[str]]:
    """What became of the patches that did not simply merge."""
    before, after = (
        git(workspace, "log", "--reverse", "--format=%s", commits).splitlines()
        for commits in (f"{PREVIOUS}..{PREVIOUS_SERIES}", f"{UPSTREAM}..HEAD")
    )
    left_out, resolved = _noted(workspace, LEFT_OUT), _noted(workspace, RESOLVED)
    missing = [subject for subject in before if subject not in after]
    return {
        "Patches that upstream has taken": [s for s in missing if s not in left_out + resolved],
        "Optional patches that conflict, and were left out": [s for s in missing if s in left_out],
        "Patches that a person resolved": [s for s in resolved if s in after],
        "Patches that a person dropped": [s for s in resolved if s in missing],
    }
