"""A search finds the best trial, and its results come as a data frame."""

from ray import tune
from training import start_ray


def test_search():
    start_ray(cpus=2)
    results = tune.Tuner(
        lambda config: {"loss": (config["x"] - 2) ** 2},
        param_space={"x": tune.grid_search([1, 2])},
    ).fit()
    assert results.get_best_result("loss", "min").config == {"x": 2}
    assert sorted(results.get_dataframe()["loss"]) == [0, 1]
