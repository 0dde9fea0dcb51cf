"""On the old API stack, an update from a replay buffer takes `train_batch_size` steps."""

from unittest import mock

import pytest
from ray.rllib.algorithms.sac import SACConfig
from scenarios import old_stack_driver
from scenarios.case_table import Case
from scenarios.default_configs import OLD_STACK
from training import built

pytestmark = pytest.mark.environments("torch", "tf")

# It does not divide SAC's default of 256, so that a wrong batch cannot be split evenly.
SIZE = 24


def test_sac_asks_for_the_size_that_was_set():
    config = SACConfig().api_stack(**OLD_STACK).training(train_batch_size=SIZE)
    assert config.total_train_batch_size == SIZE
    assert config.training(train_batch_size_per_learner=8).total_train_batch_size == 8


@pytest.mark.slow
@pytest.mark.parametrize("mode", old_stack_driver.MODES if old_stack_driver.tf else ["torch"])
@pytest.mark.parametrize("name", ["DQN", "SAC"])
def test_each_update_takes_that_many_steps(name, mode):
    with built(
        old_stack_driver.config(Case(name, mode)).training(train_batch_size=SIZE)
    ) as algorithm:
        buffer = algorithm.local_replay_buffer
        with mock.patch.object(buffer, "update_priorities") as update:
            algorithm.train()
    steps, errors = update.call_args.args[0]["default_policy"]
    assert len(steps) == len(errors) == SIZE
