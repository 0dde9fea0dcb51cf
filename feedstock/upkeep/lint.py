"""conda-smithy's linter, ruff, mypy, shellcheck and actionlint."""

from __future__ import annotations

import subprocess
from pathlib import Path

from conda_smithy import lint_recipe

from .. import RECIPE, ROOT
from ..bootstrap.toolchain import tool

# The conda-smithy findings that stand, by a phrase of each, with the reason.
ACCEPTED = {
    "some maintainers": "Maintainers are GitHub accounts; a fork's owner adds theirs.",
    "`__osx`": "The pinned wheel is not compiled here, so no stdlib('c') states its floor.",
    "'self_hosted': True": "It is deprecated, but without it conda-smithy ignores the Mac's image.",
}


def smithy_findings(recipe: Path = RECIPE) -> list[str]:
    """What `conda-smithy lint` prints: its lints and its hints."""
    lints, hints = lint_recipe.main(str(recipe), return_hints=True, feedstock_dir=str(ROOT))
    return [*lints, *hints]


def unaccepted(findings: list[str]) -> list[str]:
    problems = [f for f in findings if not any(phrase in f for phrase in ACCEPTED)]
    return problems + [
        f"No finding mentions {phrase!r} any more. Remove it from feedstock/upkeep/lint.py."
        for phrase in ACCEPTED
        if not any(phrase in finding for finding in findings)
    ]


def run() -> int:
    print("conda-smithy lint")
    problems = unaccepted(smithy_findings())
    for phrase, reason in ACCEPTED.items():
        print(f"  accepted, {phrase}: {reason}")
    for problem in problems:
        print(f"  {problem}")

    scripts = [
        *RECIPE.glob("*.sh"),
        ROOT / ".ci" / "run",
        *ROOT.glob("tests/fakes/mps_standin/bin/*"),
    ]
    scripts += [*ROOT.glob("feedstock/bundle/*.sh"), *ROOT.glob("tests/fakes/virtual_board/*.sh")]
    statuses = [len(problems)]
    for name, *arguments in (
        ["ruff", "check"],
        ["ruff", "format", "--check"],
        ["mypy"],
        ["actionlint", *(str(f.relative_to(ROOT)) for f in ROOT.glob(".github/workflows/*.yml"))],
        ["shellcheck", *(str(script.relative_to(ROOT)) for script in scripts)],
    ):
        print(name, *arguments, flush=True)
        statuses.append(subprocess.call([tool(name), *arguments], cwd=ROOT))
    return int(any(statuses))
