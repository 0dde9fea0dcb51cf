"""The fast paths that the old API stack takes, against the general code."""

import itertools
from unittest import mock

import numpy as np
import pytest
import tree
from hypothesis import given, settings
from hypothesis import strategies as st
from ray.rllib.evaluation.collectors.agent_collector import AgentCollector
from ray.rllib.policy.view_requirement import ViewRequirement
from scenarios import old_stack_driver
from scenarios.case_table import Case

pytestmark = pytest.mark.environments("tf")


def test_the_switch_changes_no_advantage_and_no_weight(monkeypatch, request):
    def train(switch):
        monkeypatch.setenv("RLLIB_SHORTCUTS", switch)
        config = old_stack_driver.config(Case("PPO", "tf2")).framework(eager_tracing=False)
        algorithm = config.debugging(seed=0).build_algo()
        request.addfinalizer(algorithm.stop)
        sample = algorithm.env_runner.sample().as_multi_agent()
        advantages = sample["default_policy"]["advantages"].copy()
        algorithm.train()
        return advantages, tree.flatten(algorithm.get_policy().get_weights())

    (quick, quick_weights), (general, general_weights) = train("1"), train("0")
    assert np.any(general)
    np.testing.assert_array_equal(quick, general, strict=True)
    # Parallel operations may add in another order, which can change the last bit.
    for first, second in zip(quick_weights, general_weights, strict=True):
        np.testing.assert_allclose(first, second, rtol=0, atol=2e-7)


def batches(switch, lengths, kind=np.float32, **view):
    """One for each fragment of an episode, whose observation at step t is made of t."""

    def seen(step):
        return {"image": np.full((2, 3), step, kind), "count": kind(step)}

    views = {name: ViewRequirement() for name in ("obs", "rewards", "infos")}
    views["view"] = ViewRequirement("obs", **view)
    collector, steps, built = AgentCollector(views), itertools.count(1), []
    collector.add_init_obs(0, 0, 0, seen(0))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("RLLIB_SHORTCUTS", switch)
        for length in lengths:
            for step in itertools.islice(steps, length):
                row = {"new_obs": seen(step), "rewards": step / 2, "infos": {"step": step}}
                collector.add_action_reward_next_obs(
                    row | {"terminateds": False, "truncateds": False}
                )
            built.append(dict(collector.build_for_training(views)))
    return built


@settings(derandomize=True, deadline=None, database=None, max_examples=200)
@given(
    lengths=st.lists(st.integers(1, 7), min_size=1, max_size=3),
    kind=st.sampled_from([np.float32, np.float64, np.uint8, np.int64, np.bool_, np.str_]),
    shift=st.integers(-3, 3) | st.lists(st.integers(-3, 3), min_size=1) | st.just("-3:0"),
    batch_repeat_value=st.integers(1, 4),
)
def test_the_switch_changes_no_view_of_an_episode(**case):
    quick, general = (tree.flatten(batches(switch, **case)) for switch in "10")
    for ours, theirs in zip(quick, general, strict=True):
        np.testing.assert_array_equal(ours, theirs, strict=True)
        assert ours.flags.c_contiguous and ours.flags.owndata


@pytest.mark.parametrize(("switch", "stacked"), [("1", 1), ("0", 6)])
def test_only_the_infos_are_built_step_by_step(switch, stacked):
    with mock.patch.object(np, "stack", wraps=np.stack) as stack:
        (batch,) = batches(switch, [3], shift=[-1, 0])
    assert batch["view"]["count"].tolist() == [[0, 0], [0, 1], [1, 2]]
    assert stack.call_count == stacked
