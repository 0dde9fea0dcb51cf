"""What an update computes, and that a seed fixes it."""

import numpy as np
import pytest
import tensorflow as tf
import tree
from scenarios import old_stack_driver
from scenarios.case_table import Case
from training import built

pytestmark = pytest.mark.environments("tf")


def test_sac_uses_the_temperature_that_it_learns():
    config = old_stack_driver.config(Case("SAC", "tf2", action="float32"))
    with built(config.framework(eager_tracing=False)) as algorithm:
        policy, batch = algorithm.get_policy(), algorithm.env_runner.sample()["default_policy"]
        policy.model.log_alpha.assign(np.log(0.25))
        used = policy.learn_on_batch(batch)["learner_stats"]["alpha_value"]
    assert used == pytest.approx(0.25), "The temperature stayed at its initial value"


@pytest.mark.parametrize("mode", ["tf", pytest.param("tf2", marks=pytest.mark.slow)])
def test_cql_stops_imitating_after_bc_iters(mode):
    def actor_losses(bc_iters):
        case = Case("CQL", mode, action="float32")
        with built(old_stack_driver.config(case).training(bc_iters=bc_iters)) as algorithm:
            policy, batch = algorithm.get_policy(), algorithm.env_runner.sample()
            updates = [policy.learn_on_batch(batch.copy()) for _ in range(4)]
        return np.array([update["learner_stats"]["actor_loss"] for update in updates])

    assert np.isclose(actor_losses(2), actor_losses(99)).tolist() == [True, True, False, False]


def test_an_lstm_learns_from_data_without_states():
    config = old_stack_driver.config(Case("MARWIL", "tf", lstm=True)).training(lr=0.01)
    with built(config) as algorithm:
        batch = algorithm.env_runner.sample()
        assert batch["seq_lens"].tolist() == [4, 4, 4, 4]
        policy = algorithm.get_policy()
        updates = [policy.learn_on_batch(batch.copy()) for _ in range(20)]
    first, *_, last = (update["learner_stats"]["total_loss"] for update in updates)
    assert last < first


# In graph mode, IMPALA and APPO learn in a second thread.
SEEDED = [
    Case(algorithm, mode, action="discrete" if algorithm == "DQN" else "float32")
    for algorithm in ("PPO", "APPO", "IMPALA", "DQN", "SAC", "BC", "MARWIL", "CQL")
    for mode in old_stack_driver.MODES
    if mode == "tf2" or algorithm not in ("APPO", "IMPALA")
]
QUICK = {("DQN", "tf2"), ("SAC", "tf")}


@pytest.mark.parametrize(
    "case",
    [case if case[:2] in QUICK else pytest.param(case, marks=pytest.mark.slow) for case in SEEDED],
    ids=str,
)
def test_two_seeded_runs_give_the_same_weights(case):
    def weights(seed):
        tf.random.uniform([3])  # Nothing that ran before may matter.
        with built(old_stack_driver.config(case).debugging(seed=seed)) as algorithm:
            for _ in range(2):
                algorithm.train()
            assert algorithm.get_policy().num_grad_updates > 1
            return tree.flatten(algorithm.get_policy().get_weights())

    # Parallel operations may add in another order, which can change the last bit.
    for first, second in zip(weights(seed=0), weights(seed=0), strict=True):
        np.testing.assert_allclose(first, second, rtol=0, atol=2e-7)
