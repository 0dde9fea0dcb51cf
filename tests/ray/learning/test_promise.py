"""An ordinary environment trains, saves, restores whole, resumes and acts, or is refused.

What differs between the flavours comes from scenarios/new_stack_driver.py (PyTorch) or
old_stack_driver.py (TensorFlow):

PACKAGE, MODES        the column of the table of algorithms; the arguments of config.framework()
applies(case)         False for a combination that means nothing
refusal(case)         None, or a pattern for the error, which says what to change
config(case)          case.base_config(), made tiny, with the case's LSTM, filter and data
train(algorithm)      one iteration, which leaves no update under way
state(algorithm)      {"weights", "optimizer", "filter", "counters"}: copies, as nested numbers;
                      "counters" is a flat dict
statistics(algorithm, case, agent)   the filter's (mean, deviation), laid out as robots.flat()
play(algorithm, case) {agent: (inputs, actions)} of one episode on an env runner, without
                      exploring or changing the filter: what the model received at each step,
                      laid out as robots.flat(), and what the environment received
batch(algorithm, case), update(algorithm, batch)   something to learn from; one update from it
flatten(space, value) the stack's own flattening
"""

import contextlib
import copy
import importlib
import time

import numpy as np
import pytest
import tree
from gymnasium import spaces
from hypothesis import given, settings
from hypothesis import strategies as st
from ray.rllib._distro import flavour
from ray.rllib.algorithms.algorithm import Algorithm
from scenarios import case_table, robots
from training import built, raises

pytestmark = pytest.mark.environments("torch", "tf")

stack = importlib.import_module(
    {"torch": "scenarios.new_stack_driver", "tf": "scenarios.old_stack_driver"}[flavour.selected()]
)
SUBSET, REST, REFUSED = case_table.table(stack)


def assert_same(found, expected, what, **tolerance):
    found, expected = (dict(tree.flatten_with_path(nest)) for nest in (found, expected))
    assert found.keys() == expected.keys(), what
    compare = np.testing.assert_allclose if tolerance else np.testing.assert_array_equal
    for path in expected:
        compare(found[path], expected[path], err_msg=f"{what} {path}", **tolerance)


def moved(before, after):
    assert all(np.isfinite(array).all() for array in tree.flatten(after))
    pairs = zip(tree.flatten(before), tree.flatten(after), strict=True)
    return any(np.any(old != new) for old, new in pairs)


def train_until_the_weights_move(algorithm):
    before, deadline = stack.state(algorithm)["weights"], time.monotonic() + 300
    stack.train(algorithm)
    while not moved(before, stack.state(algorithm)["weights"]):
        assert time.monotonic() < deadline, "The weights never moved"
        stack.train(algorithm)


def checked_actions(algorithm, case):
    """Play an episode, and check what the model and the environment received."""
    played = stack.play(algorithm, case)
    for agent in case.agents:
        script = robots.observations(case.observation, agent)
        expected = np.array([robots.flat(case.observation_space, seen) for seen in script])
        if case.filter:
            mean, deviation = stack.statistics(algorithm, case, agent)
            # Only roughly: the first and last observations may count more or less often.
            spread = np.ptp(expected, axis=0)
            assert np.all(abs(mean - expected.mean(0)) <= 0.25 * spread + 1e-4), "filter's mean"
            assert np.all(abs(deviation - expected.std(0)) <= 0.4 * spread + 1e-4), "deviation"
            expected = (expected - mean) / (deviation + 1e-6)
        inputs, actions = played[agent]
        assert_same(np.array(inputs), expected[:-1], f"input of {agent}", rtol=1e-4, atol=1e-4)
        assert len(actions) == robots.STEPS
        assert all(action in case.action_space for action in actions), actions
    return {agent: played[agent][1] for agent in case.agents}


@pytest.mark.parametrize(
    "case",
    [
        *(pytest.param(case, marks=pytest.mark.essential) for case in SUBSET[:2]),
        *SUBSET[2:],
        *(pytest.param(case, marks=pytest.mark.slow) for case in REST),
    ],
    ids=str,
)
def test_trains_restores_resumes_and_acts(case, tmp_path):
    with built(stack.config(case)) as original:
        train_until_the_weights_move(original)
        saved = stack.state(original)
        assert any(np.ndim(leaf) and np.any(leaf) for leaf in tree.flatten(saved["optimizer"]))
        assert any(saved["counters"].values())
        assert tree.flatten(saved["filter"]) or not case.filter
        original.save(str(tmp_path))
        actions = checked_actions(original, case)
        batch = stack.batch(original, case)
        stack.update(original, copy.deepcopy(batch))
        updated = stack.state(original)["weights"]
        assert moved(saved["weights"], updated)

    with contextlib.ExitStack() as cleanup:
        restored = Algorithm.from_checkpoint(str(tmp_path))
        cleanup.callback(restored.stop)
        assert_same(stack.state(restored), saved, "restored")
        assert_same(checked_actions(restored, case), actions, "actions", rtol=1e-5, atol=1e-6)
        stack.update(restored, batch)
        assert_same(stack.state(restored)["weights"], updated, "next update", rtol=1e-5, atol=1e-7)

        train_until_the_weights_move(restored)
        counters = stack.state(restored)["counters"]
        assert all(counters[name] >= count for name, count in saved["counters"].items()), counters
        assert counters != saved["counters"]


@pytest.mark.parametrize("case", REFUSED, ids=str)
def test_the_rest_is_refused_with_what_to_change(case):
    config = stack.config(case)
    with raises(stack.refusal(case)):
        config.validate()
        # Only the environment knows its spaces, so building is the first chance to refuse those.
        with built(config):
            pass


SIZES = st.lists(st.integers(1, 3), max_size=2).map(tuple)
LEAVES = st.one_of(
    st.builds(spaces.Box, st.just(-9), st.just(9), SIZES, st.sampled_from(["float32", "float64"])),
    st.builds(spaces.Discrete, st.integers(1, 4)),
    st.builds(spaces.MultiDiscrete, st.lists(st.integers(1, 4), min_size=1, max_size=3)),
    st.builds(spaces.MultiBinary, st.integers(1, 3)),
)


def containers(parts):
    keys = st.text("abZ_1", min_size=1, max_size=2)
    items = st.lists(st.tuples(keys, parts), min_size=1, max_size=3, unique_by=lambda item: item[0])
    return items.map(spaces.Dict) | st.lists(parts, min_size=1, max_size=3).map(spaces.Tuple)


@settings(derandomize=True, database=None, deadline=None, max_examples=100)
@given(st.recursive(LEAVES, containers, max_leaves=6), st.integers(0, 99))
def test_flattening_keeps_every_number_under_its_key(space, seed):
    (value,) = robots.samples(space, 1, seed)
    found = np.float32(stack.flatten(space, value)).ravel()
    np.testing.assert_array_equal(found, robots.flat(space, value))
