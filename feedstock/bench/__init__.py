"""Measures our packages beside stock Ray, in interleaved runs."""

from __future__ import annotations

import contextlib
import json
import os
import platform
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from pathlib import Path

from ..bootstrap import conda_settings
from ..bootstrap.configs import host_platform
from ..bootstrap.errors import FeedstockError
from ..bootstrap.process import Log
from . import chart
from .contenders import Contenders
from .figures import Figure, as_table, compare, per_further_runner
from .measures import MEASURES, RUNS, SETTLED, WARMED_UP


@dataclass
class Results:
    log: Log
    json_file: Path | None
    runs: int
    figures: list[Figure] = field(default_factory=list)
    failures: dict[str, str] = field(default_factory=dict)
    seconds: dict[str, float] = field(default_factory=lambda: defaultdict(float))

    def save(self) -> None:
        if self.json_file:
            document = {
                "machine": {"system": platform.platform(), "cpus": os.cpu_count()},
                "runs": self.runs,
                "figures": list(map(asdict, self.figures)),
                "failures": self.failures,
                "seconds": self.seconds,
            }
            self.json_file.write_text(json.dumps(document, indent=2) + "\n")

    @contextlib.contextmanager
    def attempt(self, doing: str, name: str) -> Iterator[None]:
        """A measure that fails costs only its own figures."""
        self.log.step(f"{doing} {name}")
        started = time.monotonic()
        try:
            yield
        except Exception as error:
            self.failures[name] = str(error) if isinstance(error, FeedstockError) else repr(error)
            self.log.note(f"  {self.failures[name]}")
        self.seconds[name] += round(time.monotonic() - started)
        self.save()


def measure_all(
    names: list[str], runs: int | None, available: Contenders, results: Results
) -> None:
    # All are prepared first, so that nothing is still being installed or packed later on.
    prepared = {}
    for name in names:
        with results.attempt("Preparing", name):
            prepared[name] = MEASURES[name](available)
    for name, contenders in prepared.items():
        with results.attempt("Measuring", name):
            if name in WARMED_UP:
                compare(name, contenders, runs=1)
            count = runs or (None if name in SETTLED else RUNS.get(name, 1))
            figures = compare(name, contenders, count)
            results.figures += figures + per_further_runner(figures)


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
    names = [name for name in MEASURES if name in names or not names]
    log = Log(conda_settings.cache() / "logs" / "bench.log")
    results = Results(log, json_file, runs or max(RUNS.get(name, 1) for name in names))
    results.save()  # Now, so that a path that cannot be written costs no measurements.
    with tempfile.TemporaryDirectory(dir=conda_settings.cache()) as folder:
        available = Contenders(Path(folder), log)
        # The others can use the packages that it builds.
        first = [name for name in names if name == "first-run"]
        measure_all(first, runs, available, results)
        measure_all(names[len(first) :], runs, available, results)
    print(as_table(results.figures))
    if chart_file and "env-runners" in names and "env-runners" not in results.failures:
        chart_file.write_text(chart.draw(results.figures))
        print(f"Drew {chart_file}")
    if chart_file and "learning" in names and "learning" not in results.failures:
        chart_file.with_name("learning.svg").write_text(chart.draw_learning(results.figures))
        print(f"Drew {chart_file.with_name('learning.svg')}")
    if results.failures:
        failed = "\n".join(f"{name}: {why}" for name, why in results.failures.items())
        raise FeedstockError(f"Some measures have no figures. Run them again by name.\n{failed}")
    return 0
