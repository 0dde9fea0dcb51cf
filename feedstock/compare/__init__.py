"""python3 -m feedstock compare: the same programs on our packages and on stock Ray."""

from __future__ import annotations

import tempfile
from concurrent.futures import ThreadPoolExecutor
from fnmatch import fnmatchcase
from pathlib import Path

from recipe.repackage import patching

from ..bootstrap import conda_settings
from ..bootstrap.errors import FeedstockError
from ..bootstrap.process import Log, ended_together
from ..build import report
from ..series import patch_files
from . import examples, verdicts
from . import seeded as seeded_programs
from .sides import RELEASES, Sides, releases_in_history
from .verdicts import Verdict


def _choose(names: list[str], everything: bool, known: dict[str, bool]) -> list[str]:
    """`known` says of each name whether it is quick."""
    for name in names:
        if not any(fnmatchcase(other, name) for other in known):
            seeded = ", ".join(other for other in known if ".examples." not in other)
            raise FeedstockError(
                f"There is no program '{name}'. Give an example of Ray's, such as "
                f"{examples.QUICK[0]}, a pattern with *, or one of: {seeded}."
            )
    if names:
        return [other for other in known if any(fnmatchcase(other, name) for name in names)]
    return [name for name, quick in known.items() if quick or everything]


def compare(names: list[str], everything: bool, sides: Sides) -> tuple[list[Verdict], list[str]]:
    """Each program's verdict, and all that is wrong."""
    seeded = {program.label: program for program in seeded_programs.listed()}
    known = {label: program.quick for label, program in seeded.items()}
    known |= {name: name in examples.QUICK for name in examples.listed()}
    chosen = _choose(names, everything, known)
    absent = tuple(set(RELEASES) - set(releases_in_history()))
    skipped = [name for name in chosen if name.endswith(absent)]
    declared = [d for patch in patching.series("ray") for d in patch_files.differences(patch)]

    def run_example(name: str) -> Verdict:
        verdict = examples.run(sides, name)
        sides.log.note(f"  Ran {name}: {verdict.summary}")
        return verdict

    with (
        tempfile.TemporaryDirectory() as folder,
        ThreadPoolExecutor(2) as pool,
        ended_together(pool),
    ):
        running = [seeded[name] for name in chosen if name in seeded and name not in skipped]
        sides.log.step(f"Running {len(running)} seeded programs")
        found = seeded_programs.run(sides, running, declared, Path(folder), pool)
        sides.log.step(f"Running {sum(name not in seeded for name in chosen)} of Ray's examples")
        found += pool.map(run_example, [name for name in chosen if name not in seeded])
    problems = [f"{verdict.name}/{problem}" for verdict in found for problem in verdict.problems]
    problems += verdicts.stale(declared, found, list(seeded))
    why = "skipped, as this clone lacks that commit"
    return found + [Verdict(name, why) for name in skipped], problems


def run(names: list[str], everything: bool, sides: Sides | None = None) -> int:
    sides = sides or Sides.cached(Log(conda_settings.cache() / "logs" / "compare.log"))
    found, problems = compare(names, everything, sides)
    print(report.table([("program", "beside stock Ray"), *((v.name, v.summary) for v in found)]))
    ran = [verdict.summary for verdict in found if ".examples." in verdict.name]
    left_out = sum(summary.startswith(examples.LEFT_OUT) for summary in ran)
    print(
        f"\n{len(found) - len(ran)} seeded programs. Of {len(ran)} of Ray's examples, "
        f"{ran.count(examples.PASSES)} pass and {left_out} are left out."
    )
    if problems:
        raise FeedstockError(
            "\n  ".join([f"{len(problems)} differences are not as declared:", *problems])
            + "\nMend the patch, or its `Differs:` and `Shows:` lines (docs/maintaining.md). "
            f"Log: {sides.log.path}"
        )
    return 0
