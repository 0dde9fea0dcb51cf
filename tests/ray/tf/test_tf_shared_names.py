"""Models with variables that share a name, as those of RLlib's attention network do under tf2."""

from unittest import mock

import numpy as np
import pytest
from scenarios import old_stack_driver
from scenarios.case_table import Case
from stock_names import named_as_in_stock_ray
from training import built

pytestmark = pytest.mark.environments("tf")

CASE = Case("PPO", "tf2")


def config(seed):
    settings = old_stack_driver.config(CASE).framework(eager_tracing=False).debugging(seed=seed)
    return settings.training(model=old_stack_driver.ATTENTION)


def network(algorithm):
    """Asks Keras, which knows every variable whatever its name."""
    return algorithm.get_policy().model.gtrxl.trxl_model.get_weights()


def test_every_variable_is_trained_and_restored(tmp_path):
    with built(config(seed=1)) as original, built(config(seed=2)) as restored:
        untrained = network(original)
        original.train()
        unchanged = sum(map(np.array_equal, untrained, network(original)))
        assert not unchanged, f"{unchanged} variables were never trained"
        original.save(str(tmp_path))
        restored.restore(str(tmp_path))
        np.testing.assert_equal(network(restored), network(original))


def test_a_checkpoint_that_lacks_some_still_opens(tmp_path):
    with named_as_in_stock_ray(), built(config(seed=1)) as original:
        original.train()
        original.save(str(tmp_path))
        saved = original.get_policy().get_weights()
    # The same seed gives the variables that were left out the values that they had.
    with built(config(seed=1)) as restored:
        policy = restored.get_policy()
        with mock.patch("ray.rllib._distro.tf.state.logger") as logger:
            restored.restore(str(tmp_path))
        lacking = len(policy.variables()) - len(saved)
        assert f"lacks {lacking} variables" in logger.warning.call_args.args[0]
        np.testing.assert_equal(network(restored), network(original))
        assert restored.train()["training_iteration"] == 2
        with pytest.raises(AssertionError):
            policy.set_weights(saved[1:])
