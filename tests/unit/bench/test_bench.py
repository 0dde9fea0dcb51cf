import itertools
import json
from xml.etree import ElementTree

import pytest

from feedstock import bench
from feedstock.bench.figures import compare
from feedstock.bootstrap.errors import FeedstockError


def test_runs_are_interleaved_and_summarised():
    order, values = [], iter([10.0, 4.0, 30.0, 6.0, 20.0, 5.0])

    def contender(name):
        return lambda: order.append(name) or {"MB": next(values)}

    stock, ours = compare("import", {n: contender(n) for n in ("stock", "ours")}, runs=3)
    assert order == ["stock", "ours"] * 3
    assert (stock.median, stock.low, stock.high, stock.ratio) == (20, 10, 30, 1)
    assert ours.ratio == 0.25


def test_runs_go_on_until_a_tenth_is_settled():
    def runs(*times):
        values = itertools.cycle(times)
        contenders = {"stock": lambda: {"s": 1.0}, "ours": lambda: {"s": next(values)}}
        return compare("replay", contenders, None)[1]

    assert runs(0.9, 0.91).runs == 4
    noisy = runs(0.85, 0.97)
    assert 4 < noisy.runs < 12 and noisy.error <= 0.05
    assert runs(0.5, 2).error > 0.05


def memory(name, runners):
    return lambda: {"PSS MB": 600 + runners * {"ours": 50, "stock": 300}[name]}


def env_runners(_):
    return {f"{name}, {n}": memory(name, n) for name in ("ours", "stock") for n in (1, 2, 10)}


def broken_setup(_):
    raise FeedstockError("pip install failed.")


def test_a_failing_measure_costs_only_its_own_figures(monkeypatch, tmp_path):
    measures = {
        "replay": broken_setup,
        "tuner": lambda _: {"ours": lambda: {}["FIGURES"]},
        "env-runners": env_runners,
    }
    monkeypatch.setattr(bench, "MEASURES", measures)
    monkeypatch.setattr(bench, "host_platform", lambda: "linux-64")
    monkeypatch.setattr(bench.conda_settings, "cache", lambda: tmp_path)
    with pytest.raises(FeedstockError, match=r"replay: pip install failed.\ntuner: KeyError"):
        bench.run([], None, tmp_path / "figures.json", tmp_path / "chart.svg")

    figures = json.loads((tmp_path / "figures.json").read_text())["figures"]
    further = [f for f in figures if f["metric"] == "PSS MB per further runner"]
    assert [(f["contender"], f["median"]) for f in further] == [("stock", 300), ("ours", 50)]
    assert further[1]["ratio"] == 50 / 300

    chart = ElementTree.parse(tmp_path / "chart.svg")
    labels = {text.text: float(text.get("y")) for text in chart.findall("{*}text")}
    assert labels["4,000"] < labels["Stock Ray: 3,600"] < labels["3,000"]
    assert labels["2,000"] < labels["These packages: 1,100"] < labels["1,000"]
