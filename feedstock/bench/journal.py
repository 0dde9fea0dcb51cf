"""Keeps each result as it comes, so that a stopped `bench` goes on where it was."""

from __future__ import annotations

import hashlib
import json
from dataclasses import asdict
from pathlib import Path

from recipe.repackage import digest

from .. import ROOT
from ..bootstrap.process import remove
from .figures import Figure, Run


def _code_measured() -> str:
    scripts = sorted([*Path(__file__).parent.glob("*.py"), *ROOT.glob("examples/*.py")])
    contents = [digest.of().encode(), *map(Path.read_bytes, scripts)]
    return hashlib.sha256(b"\0".join(contents)).hexdigest()[:12]


class Journal:
    """Of one measure. Results of other code, or for another `--runs`, are never taken."""

    def __init__(self, folder: Path, measure: str, runs: int | None) -> None:
        self._folder = folder / f"{measure}-{_code_measured()}-{runs or 'default'}"

    def _write(self, name: str, value: object) -> None:
        self._folder.mkdir(parents=True, exist_ok=True)
        (self._folder / "unfinished").write_text(json.dumps(value))
        (self._folder / "unfinished").replace(self._folder / name)

    def keeping(self, contender: str, run: Run) -> Run:
        def run_unless_kept(turn: int) -> dict[str, float]:
            file = self._folder / f"{contender}, turn {turn}.json"
            if not file.exists():
                self._write(file.name, run(turn))
            return dict(json.loads(file.read_text()))

        return run_unless_kept

    def finish(self, figures: list[Figure]) -> None:
        self._write("figures.json", list(map(asdict, figures)))

    def figures(self) -> list[Figure]:
        """None before the measure has finished."""
        file = self._folder / "figures.json"
        return [Figure(**it) for it in json.loads(file.read_text())] if file.exists() else []

    def discard(self) -> None:
        remove(self._folder)
