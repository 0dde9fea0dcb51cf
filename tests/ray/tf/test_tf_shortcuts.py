"""The fast paths that the old API stack takes, against the general code."""

import numpy as np
import pytest
import tree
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
