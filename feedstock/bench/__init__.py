"""Measures our packages beside stock Ray and Stable-Baselines3, in interleaved runs."""

from __future__ import annotations

import json
import os
import platform
import time
from dataclasses import asdict, dataclass, field
from pathlib import Path

from ..bootstrap import conda_settings
from ..bootstrap.configs import host_platform
from ..bootstrap.errors import FeedstockError
from ..bootstrap.process import Log, exclusive, remove
from . import chart
from .contenders import Contenders
from .figures import Figure, as_table, compare, per_further_runner
from .journal import Journal
from .measures import MEASURES, RUNS, SETTLED


@dataclass
class Results:
    runs: int
    figures: list[Figure] = field(default_factory=list)
    failures: dict[str, str] = field(default_factory=dict)
    seconds: dict[str, float] = field(default_factory=dict)

    def save(self, file: Path | None) -> None:
        if file:
            machine = {"system": platform.platform(), "cpus": os.cpu_count()}
            file.write_text(json.dumps({"machine": machine, **asdict(self)}, indent=2) + "\n")


def measure(name: str, runs: int | None, available: Contenders, journal: Journal) -> list[Figure]:
    if journal.figures():
        available.log.step(f"Taking {name} from the run that was stopped")
        return journal.figures()
    available.log.step(f"Preparing {name}")
    with available.for_one_measure():
        prepared = MEASURES[name](available)
        available.clear_the_rest()
        available.log.step(f"Measuring {name}")
        contenders = {who: journal.keeping(who, run) for who, run in prepared.items()}
        figures = compare(
            name, contenders, runs or (None if name in SETTLED else RUNS.get(name, 1))
        )
    journal.finish(figures + per_further_runner(figures))
    return journal.figures()


def measure_all(names: list[str], runs: int | None, json_file: Path | None) -> Results:
    results = Results(runs or max(RUNS.get(name, 1) for name in names))
    results.save(json_file)  # Now, so that a path that cannot be written costs no measurements.
    log, folder = (
        Log(conda_settings.cache() / "logs" / "bench.log"),
        conda_settings.cache() / "bench",
    )
    journals = {name: Journal(folder / "journal", name, runs) for name in names}
    with exclusive(folder.with_suffix(".lock"), "measuring"):
        remove(folder / "contenders")  # A run that was killed left them.
        available = Contenders(folder / "contenders", log)
        try:
            for name, journal in journals.items():
                started = time.monotonic()
                try:
                    results.figures += measure(name, runs, available, journal)
                except Exception as error:  # It costs only this measure's figures.
                    why = str(error) if isinstance(error, FeedstockError) else repr(error)
                    results.failures[name] = why
                    log.note(f"  {why}")
                results.seconds[name] = round(time.monotonic() - started)
                results.save(json_file)
        finally:
            remove(available.folder)
        for name in journals.keys() - results.failures.keys():
            journals[name].discard()
    return results


def run(
    names: list[str], runs: int | None, json_file: Path | None, chart_file: Path | None = None
) -> int:
    if unknown := set(names) - MEASURES.keys():
        raise FeedstockError(f"There is no measure '{min(unknown)}'. Choose {', '.join(MEASURES)}.")
    if runs is not None and runs < 1:
        raise FeedstockError("--runs must be 1 or more.")
    if not host_platform().startswith("linux-"):
        raise FeedstockError(
            "The benchmarks read memory and CPU time from /proc. Use a Linux host."
        )
    if chart_file and not chart_file.parent.is_dir():
        raise FeedstockError(f"There is no folder {chart_file.parent}. Give --chart another file.")
    results = measure_all(
        [name for name in MEASURES if name in names or not names], runs, json_file
    )
    print(as_table([it for it in results.figures if not chart.is_point_of_a_curve(it)]))
    for name, draw in chart.BY_MEASURE.items():
        if chart_file and (figures := [it for it in results.figures if it.measure == name]):
            file = chart_file if name == "env-runners" else chart_file.with_name(f"{name}.svg")
            file.write_text(draw(figures))
            print(f"Drew {file}")
    if results.failures:
        failed = "\n".join(f"{name}: {why}" for name, why in results.failures.items())
        raise FeedstockError(f"Some measures have no figures. Run them again by name.\n{failed}")
    return 0
