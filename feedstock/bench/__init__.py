"""Measures our linux-64 packages beside stock Ray, in interleaved runs."""

from __future__ import annotations

import json
import os
import platform
import statistics
import tempfile
from collections import defaultdict
from dataclasses import asdict, dataclass
from pathlib import Path

from .. import toolchain
from ..configs import host_platform
from ..errors import FeedstockError
from ..process import Log
from ..report import table
from .contenders import Contenders, Run
from .measures import MEASURES, WARMED_UP


@dataclass(frozen=True)
class Figure:
    measure: str
    metric: str
    contender: str
    median: float
    low: float
    high: float
    ratio: float


def compare(measure: str, contenders: dict[str, Run], runs: int) -> list[Figure]:
    samples: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for _ in range(runs):
        for contender, run_once in contenders.items():
            for metric, value in run_once().items():
                samples[metric][contender].append(value)
    figures = []
    for metric, by_contender in samples.items():
        baseline = statistics.median(next(iter(by_contender.values())))
        for name, values in by_contender.items():
            median = statistics.median(values)
            figures.append(
                Figure(measure, metric, name, median, min(values), max(values), median / baseline)
            )
    return figures


def as_table(figures: list[Figure]) -> str:
    rows = [["measure", "metric", "contender", "median", "spread", "ratio"]]
    for f in figures:
        numbers = [f"{f.median:.5g}", f"{f.low:.5g} to {f.high:.5g}", f"{f.ratio:.2f}x"]
        rows.append([f.measure, f.metric, f.contender, *numbers])
    return table(rows)


def run(names: list[str], runs: int, json_file: Path | None) -> int:
    if unknown := set(names) - MEASURES.keys():
        raise FeedstockError(f"There is no measure '{min(unknown)}'. Choose {', '.join(MEASURES)}.")
    if runs < 1:
        raise FeedstockError("--runs must be 1 or more.")
    if host_platform() != "linux-64":
        raise FeedstockError("The benchmarks run the linux-64 packages. Use an x86-64 Linux host.")
    log = Log(toolchain.cache() / "logs" / "bench.log")
    machine = {"system": platform.platform(), "cpus": os.cpu_count()}
    figures: list[Figure] = []

    def save() -> None:
        if json_file:
            document = {"machine": machine, "runs": runs, "figures": list(map(asdict, figures))}
            json_file.write_text(json.dumps(document, indent=2) + "\n")

    save()  # Now, so that a path that cannot be written costs no measurements.
    with tempfile.TemporaryDirectory(dir=toolchain.cache()) as folder:
        available = Contenders(Path(folder), log)
        for name in names or MEASURES:
            log.step(f"Measuring {name}")
            contenders = MEASURES[name](available)
            if name in WARMED_UP:
                compare(name, contenders, runs=1)
            figures += compare(name, contenders, runs)
            save()
    print(as_table(figures))
    return 0
