"""A user's own TensorFlow policies and models keep their code, and are not refused."""

import gymnasium as gym
import numpy as np
import pytest
from ray.rllib.algorithms.dqn import DQNConfig, dqn_tf_policy
from ray.rllib.algorithms.ppo import PPOConfig, ppo_tf_policy
from ray.rllib.algorithms.sac.sac_tf_model import SACTFModel
from ray.rllib.evaluation.rollout_worker import RolloutWorker
from ray.rllib.policy.policy import Policy

pytestmark = pytest.mark.environments("tf")

SEEN = np.random.default_rng(0).normal(size=(64, 4)).astype(np.float32)


def never_left(*arguments, **options):
    values, *rest = dqn_tf_policy.get_distribution_inputs_and_class(*arguments, **options)
    return values + np.float32([[-1e6, 0]]), *rest


class PPOTF2Policy(ppo_tf_policy.PPOTF2Policy):
    def compute_actions(self, observations, **options):
        return (np.ones(len(observations)),)


def policy_of(config, policy_class, **model):
    config.training(model={"fcnet_hiddens": [8], **model}).env_runners(num_env_runners=0)
    return RolloutWorker(
        env_creator=lambda _: gym.make("CartPole-v1"),
        config=config.debugging(seed=0),
        default_policy_class=policy_class,
    ).get_policy()


CHANGED = dqn_tf_policy.DQNTFPolicy.with_updates(action_distribution_fn=never_left)


@pytest.mark.parametrize(
    ("make", "mode", "policy_class"),
    [(DQNConfig, "tf", CHANGED), (DQNConfig, "tf2", CHANGED), (PPOConfig, "tf2", PPOTF2Policy)],
)
def test_a_changed_policy_comes_back_with_its_code(make, mode, policy_class, tmp_path):
    policy_of(make().framework(mode), policy_class).export_checkpoint(str(tmp_path))
    actions = Policy.from_checkpoint(str(tmp_path)).compute_actions(SEEN, explore=False)[0]
    assert actions.all(), "The restored policy took the forbidden action"


def test_rllibs_own_policy_is_stored_by_name():
    state = policy_of(DQNConfig(), dqn_tf_policy.DQNTFPolicy).get_state()
    assert state["policy_spec"]["policy_class"] == "DQNTFPolicy", "It holds a copy of its code"


def test_a_warm_start_with_another_optimizer():
    class Plain(ppo_tf_policy.PPOTF2Policy):
        def optimizer(self):
            return ppo_tf_policy.tf.keras.optimizers.SGD(0.1, momentum=0.9)

    first = policy_of(PPOConfig(), ppo_tf_policy.PPOTF2Policy)
    first.learn_on_batch(first._loss_batch)
    second = policy_of(PPOConfig(), Plain)
    second.set_state(first.get_state())
    np.testing.assert_equal(second.get_weights(), first.get_weights())
    assert second._optimizer.iterations == 0


def test_a_subclass_of_sacs_model_can_set_its_temperature():
    model = SACTFModel.__new__(SACTFModel)
    model.log_alpha = np.float32(0)
    assert model.alpha == 1
    model.alpha = 0.2
    assert model.alpha == 0.2
