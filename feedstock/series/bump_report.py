"""What a reviewer should read before a new Ray is merged."""

from __future__ import annotations

import ast
import difflib
import re
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path

from . import used_names
from .patch_workspace import PREVIOUS, PREVIOUS_SERIES
from .ray_source import Source, definitions
from .scratch_git import git

Place = tuple[str, str]  # A file, and the dotted name of a function in it.


def patched_functions(workspace: Path, old: Source) -> dict[Place, set[str]]:
    """Each with the subjects of the patches that change it."""
    found = defaultdict(set)
    for line in git(
        workspace, "log", "--format=%H %s", f"{PREVIOUS}..{PREVIOUS_SERIES}"
    ).splitlines():
        sha, _, subject = line.partition(" ")
        for file in git(workspace, "diff", "--name-only", f"{sha}^", sha).splitlines():
            if file not in old.files:
                continue
            diff = git(
                workspace, "diff", "--no-ext-diff", "--unified=0", f"{sha}^", sha, "--", file
            )
            changed = [int(number) for number in re.findall(r"(?m)^@@ -\S+ \+(\d+)", diff)]
            for name, node in definitions(ast.parse(git(workspace, "show", f"{sha}:{file}"))):
                lines = range(node.lineno, (node.end_lineno or 0) + 1)
                if not isinstance(node, ast.ClassDef) and any(n in lines for n in changed):
                    found[file, name].add(subject)
    return found


def copied_functions(ours: Mapping[str, str], old: Source) -> dict[Place, set[str]]:
    """Code of ours that repeats Ray's, or counts on its insides, names it in full in its text."""
    found = defaultdict(set)
    for file, code in ours.items():
        strings = (n.value for n in ast.walk(ast.parse(code)) if isinstance(n, ast.Constant))
        for text in filter(lambda value: isinstance(value, str), strings):
            for dotted in re.findall(rf"`({used_names.DOTTED.pattern})", str(text)):
                if (located := old.locate(dotted)) and located[1]:
                    found[located[0], ".".join(located[1])].add(file)
    return found


def upstream_diffs(places: Mapping[Place, set[str]], old: Source, new: Source) -> list[str]:
    sections = []
    for (file, name), users in sorted(places.items()):
        lines = difflib.unified_diff(old.code(file, name), new.code(file, name), lineterm="")
        if diff := "\n".join(list(lines)[2:]):
            why = "; ".join(sorted(users))
            sections.append(f"### `{name}` in {file}\n\nFor: {why}\n\n````diff\n{diff}\n````\n")
    return sections


def write(
    versions: tuple[str, str],
    outcomes: Mapping[str, list[str]],
    requirements: list[str],
    workspace: Path,
    ours: Mapping[str, str],
    sources: tuple[Source, Source],
) -> str:
    old, new = sources
    places = patched_functions(workspace, old)
    for place, files in copied_functions(ours, old).items():
        places.setdefault(place, set()).update(files)
    diffs = upstream_diffs(places, old, new)
    lists = {
        **outcomes,
        "Requirements": requirements,
        "New settings, to classify in ignored_settings.py": sorted(new.settings() - old.settings()),
        "Settings that have gone": sorted(old.settings() - new.settings()),
    }
    parts = ["# From Ray {} to {}\n".format(*versions)]
    for title, items in lists.items():
        parts += [f"## {title}\n", "".join(f"- {item}\n" for item in items) or "None.\n"]
    parts += ["## Upstream's changes to functions that we patch or copy\n"]
    return "\n".join([*parts, f"It changed {len(diffs)} of {len(places)}.\n", *diffs])
