"""Runs git in a scratch repository, whose commits need no author, signature or hook."""

from __future__ import annotations

import os
import subprocess
from pathlib import Path

from ..bootstrap.errors import FeedstockError

GIT_SETTINGS = (
    "user.name=feedstock",
    "user.email=",
    "commit.gpgsign=false",
    "tag.gpgsign=false",
    "core.hooksPath=",
    "core.autocrlf=false",
    "core.quotePath=false",
    "gc.auto=0",
    "rerere.enabled=false",
    "rebase.updateRefs=false",
)


def attempt(repository: Path, *arguments: str | Path) -> subprocess.CompletedProcess[str]:
    options = [part for setting in GIT_SETTINGS for part in ("-c", setting)]
    return subprocess.run(
        ["git", "-C", repository, *options, *arguments],
        env={**os.environ, "GIT_EDITOR": "true"},
        capture_output=True,
        encoding="utf-8",
        check=False,
    )


def git(repository: Path, *arguments: str | Path) -> str:
    run = attempt(repository, *arguments)
    if run.returncode:
        raise FeedstockError(
            f"git {arguments[0]} stopped in {repository}:\n{run.stdout}{run.stderr}"
        )
    return run.stdout


def commit(repository: Path, message: str, *options: str) -> None:
    git(repository, "add", "--all", *options)
    git(repository, "commit", "--allow-empty", "--cleanup=whitespace", "-m", message)


def is_rebasing(repository: Path) -> bool:
    return any(repository.glob(".git/rebase-*"))
