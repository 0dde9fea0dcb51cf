"""Turns runs into figures."""

from __future__ import annotations

import math
import re
import statistics
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass

from ..build.report import table

# It is given the number of its turn, from 1, which is also its seed.
Run = Callable[[int], dict[str, float]]
FEWEST_RUNS, MOST_RUNS = 4, 12
# Two ratios that are each known to 5% tell a difference of 10%.
SETTLED = 0.05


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
    error: float | None = None


def compare(measure: str, contenders: dict[str, Run], runs: int | None) -> list[Figure]:
    """With no number of runs, until every ratio is settled."""
    samples: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for done in range(1, (runs or MOST_RUNS) + 1):
        for contender, run_once in contenders.items():
            for metric, value in run_once(done).items():
                samples[metric][contender].append(value)
        figures = [it for metric in samples for it in _summary(measure, metric, samples[metric])]
        if not runs and done >= FEWEST_RUNS and all((f.error or 0) <= SETTLED for f in figures):
            break
    return figures


def _error(values: list[float], baseline: list[float]) -> float | None:
    """Twice the standard error of the ratio, as a share of it, from runs side by side."""
    if len(values) < FEWEST_RUNS or min(*values, *baseline) <= 0:
        return None
    logs = [math.log(a / b) for a, b in zip(values, baseline, strict=True)]
    return 2 * statistics.stdev(logs) / math.sqrt(len(logs))


def _summary(measure: str, metric: str, samples: dict[str, list[float]]) -> list[Figure]:
    first = next(iter(samples.values()))
    baseline = statistics.median(first)
    figures = []
    for name, values in samples.items():
        median = statistics.median(values)
        ratio = median / baseline if baseline else None
        spread, error = (min(values), max(values)), _error(values, first)
        figures.append(Figure(measure, metric, name, median, *spread, ratio, len(values), error))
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
        ratio += f" ±{f.error:.0%} in {f.runs} runs" if f.error else ""
        numbers = [f"{f.median:.5g}", f"{f.low:.5g} to {f.high:.5g}", ratio]
        rows.append([f.measure, f.metric, f.contender, *numbers])
    return table(rows)
