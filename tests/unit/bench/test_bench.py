import itertools
import json
from xml.etree import ElementTree

import pytest

from feedstock import bench
from feedstock.bench import journal, races
from feedstock.bench.contenders import Contenders
from feedstock.bench.figures import compare
from feedstock.bootstrap.errors import FeedstockError


def test_runs_are_interleaved_and_summarised():
    order, values = [], iter([10.0, 4.0, 30.0, 6.0, 20.0, 5.0])

    def contender(name):
        return lambda _: order.append(name) or {"MB": next(values)}

    stock, ours = compare("import", {n: contender(n) for n in ("stock", "ours")}, runs=3)
    assert order == ["stock", "ours"] * 3
    assert (stock.median, stock.low, stock.high, stock.ratio) == (20, 10, 30, 1)
    assert ours.ratio == 0.25


def test_runs_go_on_until_a_tenth_is_settled():
    def runs(*times):
        values = itertools.cycle(times)
        contenders = {"stock": lambda _: {"s": 1.0}, "ours": lambda _: {"s": next(values)}}
        return compare("replay", contenders, None)[1]

    assert runs(0.9, 0.91).runs == 4
    noisy = runs(0.85, 0.97)
    assert 4 < noisy.runs < 12 and noisy.error <= 0.05
    assert runs(0.5, 2).error > 0.05


def memory(name, runners):
    return lambda _: {"PSS MB": 600 + runners * {"ours": 50, "stock": 300}[name]}


def env_runners(_):
    return {f"{name}, {n}": memory(name, n) for name in ("ours", "stock") for n in (1, 2, 10)}


def broken_setup(_):
    raise FeedstockError("pip install failed.")


@pytest.fixture
def measures(monkeypatch, tmp_path):
    monkeypatch.setattr(bench, "MEASURES", {})
    monkeypatch.setattr(bench, "host_platform", lambda: "linux-64")
    monkeypatch.setattr(bench.conda_settings, "cache", lambda: tmp_path)
    return bench.MEASURES


def test_a_failing_measure_costs_only_its_own_figures(measures, tmp_path):
    measures["replay"] = broken_setup
    measures["tuner"] = lambda _: {"ours": lambda _: {}["FIGURES"]}
    measures["env-runners"] = env_runners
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


@pytest.fixture
def stopped(measures):
    """A run that Ctrl-C stopped in its second measure. Returns what has been done since."""
    done, stops = [], [("tuner", 2)]

    def measure(name):
        def run(turn):
            if (name, turn) in stops:
                stops.clear()
                raise KeyboardInterrupt
            done.append((name, turn))
            return {"s": turn * 10}

        return lambda _: done.append(name) or {"ours": run}

    measures.update(replay=measure("replay"), tuner=measure("tuner"))
    with pytest.raises(KeyboardInterrupt):
        bench.run([], 3, None)
    assert done == ["replay", ("replay", 1), ("replay", 2), ("replay", 3), "tuner", ("tuner", 1)]
    done.clear()
    return done


def test_a_stopped_run_goes_on_and_a_finished_one_starts_anew(stopped, tmp_path):
    bench.run([], 3, tmp_path / "figures.json")
    assert stopped == ["tuner", ("tuner", 2), ("tuner", 3)]
    figures = json.loads((tmp_path / "figures.json").read_text())["figures"]
    found = [(f["measure"], f["low"], f["median"], f["high"]) for f in figures]
    assert found == [("replay", 10, 20, 30), ("tuner", 10, 20, 30)]
    stopped.clear()
    bench.run([], 3, None)
    assert len(stopped) == 8


def test_results_of_other_code_are_not_taken(stopped, monkeypatch):
    monkeypatch.setattr(journal.digest, "of", lambda: "changed")
    bench.run([], 3, None)
    assert len(stopped) == 8


def test_only_what_a_measure_needs_is_on_the_disk(measures, monkeypatch, tmp_path):
    made, seen = [], []

    def install(_, prefix, *__):
        made.append(prefix.name)
        prefix.mkdir()

    def needing(*names):
        def look(c):
            seen.append({it.name for it in (*c.folder.iterdir(), *c.scratch.iterdir())})
            (c.scratch / "left").touch()
            return {"s": 1}

        return lambda c: [getattr(c, name) for name in names] and {"ours": lambda _: look(c)}

    monkeypatch.setattr(Contenders, "_environment", install)
    monkeypatch.setattr(Contenders, "channel", None)
    measures.update(a=needing("torch"), b=needing("torch", "tf"), c=needing("exporting"))
    bench.run([], None, None)
    assert made == ["torch", "tf", "exporting"]
    assert seen == [{"scratch", "torch"}, {"scratch", "torch", "tf"}, {"scratch", "exporting"}]
    assert not (tmp_path / "bench" / "contenders").exists()


def test_the_chart_of_time_to_learn_draws_each_median(measures, tmp_path, capsys):
    def racer(pace):
        return lambda seed: {
            f"{race} CPU s to {level}": pace * point + seed - 3
            for race in races.MAIN
            for point, level in enumerate(races.TASKS[race.task].levels(), 1)
        }

    paces = dict(zip(bench.chart.RACERS, (3, 12, 6), strict=True))
    measures["time-to-learn"] = lambda _: {name: racer(pace) for name, pace in paces.items()}
    bench.run([], None, None, tmp_path / "chart.svg")
    lines = ElementTree.parse(tmp_path / "time-to-learn.svg").findall("{*}polyline")
    ends = [int(line.get("points").split()[-1].split(",")[0]) for line in lines[:3]]
    # The axis ends at 100 s, and the goal is the eighth point.
    assert ends == [bench.chart.LEFT + round(bench.chart.PANEL * it) for it in (0.24, 0.96, 0.48)]
    assert len(lines) == 9 and " CPU s to " not in capsys.readouterr().out
