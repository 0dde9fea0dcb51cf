from feedstock import bench


def test_runs_are_interleaved_and_summarised():
    order, values = [], iter([10.0, 4.0, 30.0, 6.0, 20.0, 5.0])

    def contender(name):
        return lambda: order.append(name) or {"MB": next(values)}

    stock, ours = bench.compare("import", {n: contender(n) for n in ("stock", "ours")}, runs=3)
    assert order == ["stock", "ours"] * 3
    assert (stock.median, stock.low, stock.high, stock.ratio) == (20, 10, 30, 1)
    assert ours.ratio == 0.25
