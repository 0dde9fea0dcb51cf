"""On the old API stack, an env runner goes on with its episodes after `restore`."""

import gymnasium as gym
import numpy as np
import pytest
from demonstrations import OLD_MODE, config_for, running
from training import built

pytestmark = [pytest.mark.environments("torch", "tf"), pytest.mark.usefixtures("patient_ray")]


class Echo(gym.Env):
    """It pays the action that it got, so a step's action and reward must be the same."""

    observation_space, action_space = gym.spaces.Box(0, 1, (1,)), gym.spaces.Discrete(1000)

    def __init__(self, config=None):
        pass

    def reset(self, **_):
        return np.zeros(1, "f4"), {}

    def step(self, action):
        return np.zeros(1, "f4"), float(action), False, False, {}


@pytest.mark.parametrize("runners", [0, pytest.param(1, marks=pytest.mark.slow)])
def test_each_step_keeps_its_own_action_after_a_restore(runners, tmp_path):
    config = config_for(OLD_MODE, "PPO", use_lstm=True, lstm_cell_size=4, lstm_use_prev_action=True)
    config.environment(Echo, observation_space=Echo.observation_space)
    config.environment(action_space=Echo.action_space)
    config.env_runners(num_env_runners=runners, rollout_fragment_length=12)
    config.training(train_batch_size=12, minibatch_size=12, num_epochs=1, model={"max_seq_len": 3})
    with (built if runners else running)(config) as algorithm:

        def sample():
            group = algorithm.env_runner_group
            (batch,) = group.foreach_env_runner(
                lambda it: it.sample(), local_env_runner=not runners
            )
            return batch["default_policy"]

        sample()
        algorithm.save(str(tmp_path))
        before = sample()
        algorithm.restore(str(tmp_path))
        after = sample()
    assert after["actions"].tolist() == after["rewards"].tolist(), "A step has another's action"
    assert after["prev_actions"][0] == before["actions"][-1]
    assert len(after["vf_preds"]) == len(after["action_logp"]) == 12
