"""Turns runs into figures."""

from __future__ import annotations

import re
import statistics
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass

from ..report import table

Run = Callable[[], dict[str, float]]


@dataclass(frozen=True)
class Figure:
    measure: str
    metric: str
    contender: str
    median: float
    low: float
    high: float
    ratio: float | None
    runs: int


def compare(measure: str, contenders: dict[str, Run], runs: int) -> list[Figure]:
    samples: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for _ in range(runs):
        for contender, run_once in contenders.items():
            for metric, value in run_once().items():
                samples[metric][contender].append(value)
    return [figure for metric in samples for figure in _summary(measure, metric, samples[metric])]


def _summary(measure: str, metric: str, samples: dict[str, list[float]]) -> list[Figure]:
    baseline = statistics.median(next(iter(samples.values())))
    figures = []
    for name, values in samples.items():
        median = statistics.median(values)
        ratio = median / baseline if baseline else None
        spread = min(values), max(values)
        figures.append(Figure(measure, metric, name, median, *spread, ratio, len(values)))
    return figures


def by_runners(figures: list[Figure], metric: str) -> dict[str, dict[int, float]]:
    """The medians of contenders named like "ours, 10", by name and number of env runners."""
    series: dict[str, dict[int, float]] = defaultdict(dict)
    for figure in figures:
        if figure.metric == metric and (match := re.fullmatch(r"(.+), (\d+)", figure.contender)):
            series[match[1]][int(match[2])] = figure.median
    return series


def per_further_runner(figures: list[Figure]) -> list[Figure]:
    """The slope between the two highest numbers of env runners, with stock first."""
    derived = []
    for metric in ("PSS MB", "CPU s"):
        slopes = {}
        for name, values in sorted(by_runners(figures, metric).items(), reverse=True):
            few, many = sorted(values)[-2:]
            slopes[name] = [(values[many] - values[few]) / (many - few)]
        if slopes:
            derived += _summary(figures[0].measure, f"{metric} per further runner", slopes)
    return derived


def as_table(figures: list[Figure]) -> str:
    rows = [["measure", "metric", "contender", "median", "spread", "ratio"]]
    for f in figures:
        ratio = "" if f.ratio is None else f"{f.ratio:.2f}x"
        numbers = [f"{f.median:.5g}", f"{f.low:.5g} to {f.high:.5g}", ratio]
        rows.append([f.measure, f.metric, f.contender, *numbers])
    return table(rows)
