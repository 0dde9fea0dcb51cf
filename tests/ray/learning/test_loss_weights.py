"""The gradients of PPO, APPO and IMPALA are those worked out by hand, at each scale of reward."""

import contextlib
import itertools

import numpy as np
import pytest
import tree
from ray.rllib.algorithms.impala import IMPALAConfig
from ray.rllib.core.learner.learner import Learner
from ray.rllib.utils.numpy import convert_to_numpy
from scenarios.known_answers import Cell, config_for, torch
from scenarios.processes import run_on_stock
from scenarios.solved_tasks import Choice
from training import built, train_until

pytestmark = pytest.mark.environments("torch", "tf")

MODES = ("new", "torch") if torch else ("tf2", "tf")
NAMES = ("PPO", "APPO", "IMPALA")
ONE = "default_policy"
STEPS = 8
CRASH = [10] * 7 + [-1_000_000]


class Scripted(Choice):
    rewards = itertools.repeat(0)

    def move(self, _):
        return 2, float(next(Scripted.rewards)), True, False


def gradients(algorithm, value, rewards):
    """Those of the value and of the log of the action's spread, for a network of only biases."""

    def constant(path, weights):
        if "log_std_clip" in str(path):  # A setting that is stored among the weights.
            return weights
        return np.full_like(weights, value * (np.shape(weights) == (1,)))

    runner, Scripted.rewards = algorithm.env_runner, itertools.cycle(rewards)
    if algorithm.config.enable_rl_module_and_learner:
        learner = algorithm.learner_group._learner
        for module in (learner.module[ONE], runner.module):
            module.set_state(tree.map_structure_with_path(constant, module.get_state()))
        Learner.update(learner, episodes=runner.sample())
        found = [parameter.grad for parameter in learner.module[ONE].parameters()]
    else:
        policy = algorithm.get_policy()
        policy.set_weights(tree.map_structure_with_path(constant, policy.get_weights()))
        getattr(policy, "update_target", bool)()
        runner.sample()  # Its first step was taken earlier.
        found = policy.compute_gradients(runner.sample()[ONE])[0]
    by_shape = {g.shape: g for g in convert_to_numpy(tree.flatten(found)) if g is not None}
    return np.array([by_shape[1,][0], by_shape[2,][1]])


@contextlib.contextmanager
def mean_gradients(mode, name, **settings):
    config = config_for(Cell(mode, name, "choice", ("box",))).environment(Scripted)
    steps = STEPS if name == "IMPALA" and mode != "new" else 1  # This loss is a sum.
    with built(config.update_from_dict(settings | {"lr": 0.0})) as algorithm:
        yield lambda value, rewards: gradients(algorithm, value, rewards) / steps


def close_to(number):
    return pytest.approx(number, rel=1e-3)


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("mode", MODES)
def test_the_parts_of_a_loss_stay_in_balance(mode, name):
    # The loss is the squared error for PPO, and a quarter of it for the others.
    slope = 2 if name == "PPO" else 0.5
    with mean_gradients(mode, name) as of:
        for reward, wanted in ((0.01, slope * 0.01), (10, 0.5 / 10), (400, 0.5 / 400)):
            assert of(0, [reward])[0] == close_to(-wanted), "The critic's weight"
        assert of(0, [1e7])[0] == close_to(-slope * 10), "The weight has no floor"
        # A rare loss leaves the weight alone, and no clip cuts it short.
        assert of(0, CRASH)[0] == close_to(-0.5 * np.mean(CRASH) / 10**2)
        if name == "PPO":
            assert of(30, [34])[0] == close_to(-0.5 * 4 / (4**2 + 30**2))
        else:  # With no error left, only the bonus for entropy moves the policy.
            for reward, weight in ((0.01, 0.01), (-0.01, 0.01), (1, 1), (1000, 1), (0, 1)):
                assert of(reward, [reward])[1] == close_to(-0.01 * weight), "The entropy's weight"


@pytest.mark.parametrize("mode", [MODES[0], pytest.param(MODES[1], marks=pytest.mark.slow)])
def test_a_chosen_vf_clip_param_keeps_its_meaning(mode):
    with mean_gradients(mode, "PPO", vf_clip_param=10.0) as of:
        assert of(0, [3])[0] == close_to(-6)
        assert of(0, [4])[0] == 0


@pytest.mark.slow
@pytest.mark.parametrize("name", ["APPO", "IMPALA"])
@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(
    "settings",
    [{"adapt_loss_weights": False}, {"vf_loss_coeff": 0.05, "entropy_coeff": 0.02}],
    ids=["off", "chosen"],
)
def test_other_coefficients_keep_their_meaning(mode, name, settings):
    with mean_gradients(mode, name, **settings) as of:
        assert of(0, [10])[0] == close_to(-10 * settings.get("vf_loss_coeff", 0.5))
        assert of(0.01, [0.01])[1] == close_to(-settings.get("entropy_coeff", 0.01))


@pytest.mark.slow
def test_impala_learns_cartpole_with_its_default_network():
    config = IMPALAConfig().environment("CartPole-v1").debugging(seed=0)
    config.env_runners(num_env_runners=0, num_envs_per_env_runner=10)
    config.reporting(min_time_s_per_iteration=0, min_sample_timesteps_per_iteration=5000)
    if torch:
        config.learners(num_learners=0)
    with built(config.reporting(metrics_num_episodes_for_smoothing=20)) as algorithm:
        train_until(algorithm, 100, iterations=12)


@pytest.mark.slow
@pytest.mark.skipif(not torch, reason="Stock Ray does not restore TensorFlow's optimizers")
def test_stock_ray_resumes_a_checkpoint_of_ppo(tmp_path):
    with built(config_for(Cell("new", "PPO", "choice", ("huge-rewards",)))) as algorithm:
        algorithm.train()
        algorithm.save_to_path(tmp_path)
    resume = """
        import sys

        import ray
        from ray.rllib.algorithms.algorithm import Algorithm

        ray.init(address="local", num_cpus=2, include_dashboard=False)
        results = Algorithm.from_checkpoint(sys.argv[1]).train()
        assert results["training_iteration"] == 2
        assert 1e4 < results["learners"]["default_policy"]["vf_loss"] < 1e7
    """
    run_on_stock(resume, str(tmp_path))
