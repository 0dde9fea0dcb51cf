"""Several learners store the class of their wrapper where one learner stores its module's."""

import gymnasium as gym
import pytest
import rllib_evaluate
from acting import assert_same_actions
from scenarios.tiny_configs import plain
from training import built, start_ray

pytestmark = pytest.mark.environments("torch")


@pytest.mark.usefixtures("patient_ray")
def test_their_checkpoint_acts_as_the_env_runner_does(tmp_path):
    start_ray(3)
    config = plain("PPO", "new").environment("Pendulum-v1").learners(num_learners=2)
    with built(config.rl_module(model_config={"fcnet_hiddens": [4]})) as algorithm:
        algorithm.train()
        algorithm.save(str(tmp_path))
        (episode,) = algorithm.env_runner.sample(num_episodes=1, explore=False)
    torque = gym.make("Pendulum-v1").action_space.high
    actor = rllib_evaluate.load(tmp_path)
    found = [actor.act(seen) for seen in episode.get_observations()[:-1]]
    assert_same_actions(found, [torque * it.clip(-1, 1) for it in episode.get_actions()])
