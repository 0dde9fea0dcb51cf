"""A module that is added during a run has the same weights on the learner and on every runner."""

import numpy as np
import pytest
from ray.rllib.core.rl_module.rl_module import RLModuleSpec
from ray.rllib.env.multi_agent_env import make_multi_agent
from scenarios.tiny_configs import plain, running
from training import start_ray

pytestmark = pytest.mark.environments("torch")

LAYER = "pi.net.mlp.0.weight"


def assert_all_have(algorithm, name, expected):
    for group in algorithm.env_runner_group, algorithm.eval_env_runner_group:
        found = group.foreach_env_runner(lambda runner: runner.module[name].get_state()[LAYER])
        assert len(found) == 1 + group.num_remote_env_runners()
        assert all(np.array_equal(it, expected) for it in found), f"{name} has other weights"


def assert_added_modules_have_their_weights(folder, remote):
    config = plain("PPO", "new").rl_module(model_config={"fcnet_hiddens": [4]})
    config.environment(make_multi_agent("CartPole-v1"), env_config={"num_agents": 2})
    config.multi_agent(policies={"main"}, policy_mapping_fn=lambda *_, **__: "main")
    config.env_runners(num_env_runners=remote)
    config.evaluation(
        evaluation_interval=1, evaluation_duration=1, evaluation_num_env_runners=remote
    )
    with running(config) as algorithm:
        algorithm.train()
        learned = algorithm.learner_group._learner.module
        learned["main"].save_to_path(folder)
        spec, stored = RLModuleSpec.from_module(learned["main"]), learned["main"].get_state()

        algorithm.add_module("random", spec)
        assert_all_have(algorithm, "random", learned["random"].get_state()[LAYER])
        algorithm.set_state({"learner_group": {"learner": {"rl_module": {"random": stored}}}})
        assert_all_have(algorithm, "random", stored[LAYER])

        spec.load_state_path = str(folder)
        algorithm.add_module("stored", spec)
        np.testing.assert_equal(learned["stored"].get_state(), stored)
        assert_all_have(algorithm, "stored", stored[LAYER])

        algorithm.train()  # Later weights still count as newer.
        assert_all_have(algorithm, "main", learned["main"].get_state()[LAYER])

        algorithm.add_module("opponent", spec, add_to_learners=False)
        assert_all_have(algorithm, "opponent", stored[LAYER])


def test_an_added_module_has_its_weights_at_once(tmp_path):
    assert_added_modules_have_their_weights(tmp_path, remote=0)


@pytest.mark.slow
def test_remote_runners_have_them_too(tmp_path):
    start_ray(3)
    assert_added_modules_have_their_weights(tmp_path, remote=1)
