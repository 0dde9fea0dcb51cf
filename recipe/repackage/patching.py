"""Applies a patch series to an unpacked wheel."""

from __future__ import annotations

import subprocess
from pathlib import Path

from . import RepackageError

PATCHES = Path(__file__).parents[1] / "patches"


def series(project: str, patches: Path = PATCHES) -> list[Path]:
    """The patches in the order of the file `series`, which has one path a line."""
    listing = patches / project / "series"
    names = listing.read_text("utf-8-sig").split() if listing.exists() else []
    listed = [listing.parent / name for name in names]
    for patch in sorted({*listed} ^ {*listing.parent.rglob("*.patch")}):
        problem = "lists a missing file," if patch in listed else "does not list"
        raise RepackageError(
            f"recipe/patches/{project}/series {problem} {patch.relative_to(listing.parent)}. "
            "Give it one line for each patch."
        )
    return listed


def try_patch(tree: Path, patch: Path, *, reverse: bool = False) -> str | None:
    """Apply all of a patch or none of it. Return the complaint, if there is one.

    Lines may have moved, but every line of context must match.
    """
    command = ["patch", "-p1", "--fuzz=0", "--force", "--no-backup-if-mismatch"]
    command += ["--reverse"] if reverse else []
    command += ["-d", str(tree)]
    text = patch.read_text("utf-8")  # With Unix line ends, whatever the checkout has.
    for options in (["--dry-run"], []):
        run = subprocess.run(
            command + options, input=text, capture_output=True, encoding="utf-8", check=False
        )
        if run.returncode:
            return (run.stdout + run.stderr).strip()
    return None


def apply_series(tree: Path, patches: list[Path]) -> None:
    for patch in patches:
        complaint = try_patch(tree, patch)
        if complaint:
            raise RepackageError(
                f"{patch.name} does not apply exactly:\n{complaint}\n"
                "Refresh it as docs/maintaining.md describes."
            )
        print(f"Applied {patch.name}")
