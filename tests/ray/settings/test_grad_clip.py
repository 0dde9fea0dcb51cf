"""With a vanishing `grad_clip` the weights stay where they are, and with a huge one they move."""

import importlib

import numpy as np
import pytest
from scenarios.case_table import Case
from scenarios.default_configs import algorithm_table
from scenarios.tiny_configs import OLD, running, torch, weights_of

pytestmark = pytest.mark.environments("torch", "tf")


def largest_move(name, mode, clip, **settings):
    driver = importlib.import_module(f"scenarios.{'new' if mode == 'new' else 'old'}_stack_driver")
    config = driver.config(Case(name, "torch" if mode == "new" else mode, action=action_of(name)))
    config.update_from_dict({"grad_clip": clip, **settings})
    with running(config if torch else config.framework(eager_tracing=False)) as algorithm:
        before = weights_of(algorithm)
        driver.train(algorithm)
        pairs = zip(before, weights_of(algorithm), strict=True)
        # DreamerV3 has statistics that start as NaN.
        return max(np.nan_to_num(np.abs(one - other)).max(initial=0) for one, other in pairs)


def action_of(name):
    return "float32" if name in ("SAC", "TQC", "CQL", "IQL") else "discrete"


def assert_clips(name, mode):
    # Adam's step does not depend on the size of a gradient until that is below its epsilon.
    clipped, free = largest_move(name, mode, 1e-14), largest_move(name, mode, 1e6)
    assert free > 1e-5
    assert clipped < free / 100, f"The weights moved as far as {clipped}"


def test_it_clips_where_stock_ray_does_not():
    assert_clips("CQL" if torch else "PPO", OLD)


def test_an_older_run_goes_on_without_it():
    assert largest_move("CQL" if torch else "PPO", OLD, 1e-14, apply_all_settings=False) > 1e-5


@pytest.mark.slow
def test_impala_trains_without_it():
    assert largest_move("IMPALA", OLD, None) > 1e-5


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "mode"),
    [
        (name, mode)
        for mode in (["new", OLD] if torch else [OLD, "tf"])
        for name, has in algorithm_table(f"ray-rllib-{'torch' if mode == 'new' else 'tf'}").items()
        if has
    ],
)
def test_it_clips_in_every_algorithm(name, mode):
    assert_clips(name, mode)
