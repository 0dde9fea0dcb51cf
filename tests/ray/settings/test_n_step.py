"""SAC refuses an `n_step` that is longer than its fragments, and says how long they must be."""

import pytest
from ray.rllib.algorithms.sac import SACConfig

pytestmark = pytest.mark.environments("torch", "tf")


@pytest.mark.parametrize("n_step", [10, (2, 10)])
def test_the_error_names_the_length_that_is_needed(n_step):
    config = SACConfig().env_runners(rollout_fragment_length=5).training(n_step=n_step)
    with pytest.raises(ValueError, match=r"Try setting `rollout_fragment_length=10`"):
        config.validate()
    config.env_runners(rollout_fragment_length=10).validate()
