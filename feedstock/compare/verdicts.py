"""Judges what two sides noted against what the patches' headers declare."""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import Any

from ..series.patch_files import Difference

ERROR = "error"
Facts = Mapping[str, Any]


@dataclass
class Verdict:
    name: str
    summary: str
    problems: list[str] = field(default_factory=list)
    # Each fact that differs, as a declaration would name it.
    differing: list[str] = field(default_factory=list)


def _same(first: Any, second: Any) -> bool:
    return json.dumps(first, sort_keys=True) == json.dumps(second, sort_keys=True)  # NaN too.


def _short(facts: Facts, key: str) -> str:
    return json.dumps(facts[key])[:100] if key in facts else "nothing"


def _describe(key: str, ours: Facts, theirs: Facts) -> str:
    first, second = ours.get(key), theirs.get(key)
    if isinstance(first, list) and isinstance(second, list) and len(first) == len(second):
        at = [i for i, pair in enumerate(zip(first, second, strict=True)) if not _same(*pair)]
        example = f"{first[at[0]]} against {second[at[0]]}"
        return f"{key}: {len(at)} of {len(first)} values differ, such as {example}"
    return f"{key}: {_short(ours, key)} against {_short(theirs, key)}"


def judge(name: str, ours: Facts, theirs: Facts, declared: Iterable[Difference]) -> Verdict:
    if ERROR in ours and ERROR in theirs:
        return Verdict(name, "FAILED on both sides", [ours[ERROR]])
    # A side that failed noted nothing from there on.
    failed = next((facts for facts in (ours, theirs) if ERROR in facts), None)
    keys = sorted(failed or {*ours, *theirs})
    differing = [
        k for k in keys if k not in ours or k not in theirs or not _same(ours[k], theirs[k])
    ]
    patches, problems = set(), []
    for key in differing:
        fact = f"{name}/{key}"
        excuses = {d.patch for d in declared if any(fnmatchcase(fact, p) for p in d.shows)}
        patches |= excuses
        if not excuses:
            problems.append(_describe(key, ours, theirs))
    summary = f"{len(keys) - len(differing)} facts agree"
    if not keys:
        problems.append("It noted nothing.")
    if problems:
        summary = f"DIFFERS in {len(problems)} facts; {summary}"
    elif differing:
        summary += f"; {len(differing)} differ as declared by {', '.join(sorted(patches))}"
    return Verdict(name, summary, problems, [f"{name}/{key}" for key in differing])


def stale(declared: Iterable[Difference], verdicts: list[Verdict], known: list[str]) -> list[str]:
    """Declarations that name no program, or that nothing showed although their programs ran."""
    ran = {verdict.name for verdict in verdicts}
    differing = [fact for verdict in verdicts for fact in verdict.differing]
    problems = []
    for difference in declared:
        for pattern in difference.shows:
            programs = {name for name in known if fnmatchcase(name, pattern.partition("/")[0])}
            if programs <= ran and not any(fnmatchcase(fact, pattern) for fact in differing):
                why = "no longer shows" if programs else "names no program"
                problems.append(f"{difference.patch} declares {pattern}, which {why}.")
    return problems
