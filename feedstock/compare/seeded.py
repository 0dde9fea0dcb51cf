"""Runs the seeded programs of programs/ on each side, and crosses their checkpoints."""

from __future__ import annotations

import json
import runpy
from collections.abc import Iterable
from concurrent.futures import Executor
from dataclasses import dataclass
from pathlib import Path

from ..bootstrap.process import CommandFailed
from ..series.patch_files import Difference
from .sides import OURS, PROGRAMS, RELEASES, STOCK, Sides
from .verdicts import ERROR, Facts, Verdict, judge

# Who writes a checkpoint, and who opens it.
CROSSINGS = {
    "from-stock": (STOCK, OURS),
    "to-stock": (OURS, STOCK),
    **{f"from-{release}": (release, OURS) for release in RELEASES},
}


@dataclass(frozen=True)
class Program:
    name: str
    flavour: str
    quick: bool
    # Without a crossing, it runs on our packages and on stock Ray.
    crossing: str | None = None

    @property
    def label(self) -> str:
        return f"{self.name}-{self.crossing}" if self.crossing else self.name


def listed() -> list[Program]:
    catalogue = runpy.run_path(str(PROGRAMS / "catalogue.py"))
    found = []
    for name in (*catalogue["PROGRAMS"], *catalogue["CHECKPOINTS"]):
        flavour, quick = "tf" if name.startswith("tf-") else "torch", name not in catalogue["LONG"]
        for crossing in CROSSINGS if name in catalogue["CHECKPOINTS"] else [None]:
            is_release = crossing is not None and CROSSINGS[crossing][0] in RELEASES
            found.append(Program(name, flavour, quick and not is_release, crossing))
    return found


def _run_side(sides: Sides, folder: Path, flavour: str, side: str, jobs: Iterable[str]) -> None:
    """One process for all of a side's jobs, as starting one takes longer than most do."""
    command = [*sides.command(flavour, side, "run_programs.py"), side, *jobs]
    try:
        sides.log.run(f"The programs on {side}", command, cwd=folder, progress="Ran ")
    except CommandFailed as error:
        sides.log.note(str(error))


def _facts(folder: Path, side: str, job: str) -> Facts:
    file = folder / side / f"{job}.json"
    return json.loads(file.read_text()) if file.exists() else {ERROR: "Its process died or hung."}


def run(
    sides: Sides, chosen: list[Program], declared: list[Difference], folder: Path, pool: Executor
) -> list[Verdict]:
    first: dict[tuple[str, str], dict[str, None]] = {}
    second: dict[tuple[str, str], dict[str, None]] = {}
    pairs = {}
    for program in chosen:
        if program.crossing:
            writer, reader = CROSSINGS[program.crossing]
            opening = f"{program.name}@{writer}"
            first.setdefault((program.flavour, writer), {})[program.name] = None
            second.setdefault((program.flavour, reader), {})[opening] = None
            pairs[program] = (reader, opening), (writer, program.name)
        else:
            for side in (OURS, STOCK):
                first.setdefault((program.flavour, side), {})[program.name] = None
            pairs[program] = (OURS, program.name), (STOCK, program.name)
    for stage in (first, second):
        for job in [pool.submit(_run_side, sides, folder, *key, stage[key]) for key in stage]:
            job.result()
    return [
        judge(program.label, _facts(folder, *one), _facts(folder, *other), declared)
        for program, (one, other) in pairs.items()
    ]
