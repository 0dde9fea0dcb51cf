"""Each shortcut against the general code that it replaces."""

import cProfile
import ctypes
import inspect
import pstats
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from unittest import mock

import numpy as np
import pytest
import scipy.signal
import torch
import tree
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from ray.rllib._distro.speed import acting, connectors, drawing, episodes, fast_paths
from ray.rllib.algorithms.dqn import DQNConfig
from ray.rllib.algorithms.dqn.torch.default_dqn_torch_rl_module import DefaultDQNTorchRLModule
from ray.rllib.algorithms.sac import SACConfig
from ray.rllib.connectors.common import BatchIndividualItems
from ray.rllib.core.distribution.torch.torch_distribution import (
    TorchCategorical,
    TorchDiagGaussian,
    TorchSquashedGaussian,
)
from ray.rllib.core.rl_module.torch import TorchRLModule
from ray.rllib.env.single_agent_env_runner import SingleAgentEnvRunner
from ray.rllib.utils.metrics.metrics_logger import MetricsLogger
from ray.rllib.utils.metrics.stats import MeanStats
from ray.rllib.utils.metrics.utils import to_snake_case
from scenarios.processes import run_python
from small_runs import small_ppo

pytestmark = pytest.mark.environments("torch")

quickly = settings(derandomize=True, deadline=None, database=None, max_examples=100)


def nests(leaves):
    def containers(inner):
        return st.tuples(inner, inner) | st.lists(inner) | st.dictionaries(st.text("abc"), inner)

    return st.recursive(leaves, containers, max_leaves=6)


def calls_during(action):
    """Returns a function that tells how often the action called a given function."""
    with cProfile.Profile() as profile:
        action()
    calls = {place[:2]: count for place, (count, *_) in pstats.Stats(profile).stats.items()}

    def count(function):
        code = inspect.unwrap(function).__code__
        return calls.get((code.co_filename, code.co_firstlineno), 0)

    return count


def long_ways_taken(action, long_ways, times):
    action()
    count = calls_during(action)
    return [way for way in long_ways if count(way) >= times]


def sampling(env="CartPole-v1", **model_config):
    config = small_ppo(0).environment(env).rl_module(model_config=model_config)
    runner = SingleAgentEnvRunner(config=config)
    return lambda: runner.sample(num_timesteps=50)


LONG_WAYS_OF_SAMPLING = [
    torch.nn.Sequential.forward,
    to_snake_case,
    torch.distributions.Distribution.__init__,
    BatchIndividualItems.__call__,
]


def test_sampling_takes_them():
    for env in ("CartPole-v1", "Pendulum-v1"):
        taken = long_ways_taken(sampling(env), LONG_WAYS_OF_SAMPLING, 50)
        assert not taken, "every step takes the long way"


def training(config, env):
    config.environment(env).rl_module(model_config={"fcnet_hiddens": [4]})
    config.reporting(min_time_s_per_iteration=0, min_sample_timesteps_per_iteration=20)
    config.training(num_steps_sampled_before_learning_starts=0, train_batch_size_per_learner=8)
    return config.debugging(log_sys_usage=False).build_algo()


@pytest.mark.parametrize("switch", ["1", "0"])
def test_the_switch_decides_for_each_of_them(switch, monkeypatch):
    monkeypatch.setenv("RLLIB_SHORTCUTS", switch)
    dqn, sac = training(DQNConfig(), "CartPole-v1"), training(SACConfig(), "Pendulum-v1")
    learning = [TorchRLModule.set_state, BatchIndividualItems.__call__, torch.optim.Adam.step]
    metrics = [MeanStats.reduce, MeanStats.merge]
    for action, long_ways, times in [
        (sampling(), LONG_WAYS_OF_SAMPLING, 50),
        (sampling(use_lstm=True, lstm_cell_size=4), [to_snake_case], 50),
        (dqn.train, [*learning, DefaultDQNTorchRLModule._forward_exploration], 20),
        (dqn.train, metrics, 150),
        (sac.train, [*learning, TorchSquashedGaussian.sample], 20),
    ]:
        assert long_ways_taken(action, long_ways, times) == (long_ways if switch == "0" else [])
    dqn.stop()
    sac.stop()


@pytest.mark.parametrize("value", ["off", "2", " 0"])
def test_another_value_of_the_switch_is_refused(value, monkeypatch):
    monkeypatch.setenv("RLLIB_SHORTCUTS", value)
    with pytest.raises(ValueError, match=f"RLLIB_SHORTCUTS is '{value}'. Set it to 0"):
        sampling()()
    monkeypatch.setenv("RLLIB_SHORTCUTS", "")
    assert fast_paths.enabled()


def test_the_switch_reaches_the_workers_of_a_cluster_that_was_started_without_it():
    run_python("""
        import os
        import ray
        from ray.cluster_utils import Cluster

        cluster = Cluster(initialize_head=True, head_node_args={"num_cpus": 1})
        os.environ["RLLIB_SHORTCUTS"] = "0"
        ray.init(cluster.address, runtime_env={"env_vars": {"MINE": "kept"}})
        read = ray.remote(lambda: (os.environ.get("RLLIB_SHORTCUTS"), os.environ.get("MINE")))
        try:
            assert ray.get(read.remote()) == ("0", "kept")
        finally:
            ray.shutdown()
            cluster.shutdown()
    """)


@pytest.mark.parametrize("env", ["CartPole-v1", "Pendulum-v1"])
def test_quick_connectors_give_the_same_batches_and_timers(env, monkeypatch):
    def sample():
        config = small_ppo(0).environment(env).env_runners(num_envs_per_env_runner=3)
        torch.manual_seed(1)
        runner, seen = SingleAgentEnvRunner(config=config), []
        runner._seed = 1
        pipeline = runner._module_to_env

        def to_env(**arguments):
            seen.append(dict(batch := pipeline(**arguments)))
            return batch

        runner._module_to_env = to_env
        runner.sample(num_timesteps=3 * (connectors.TIMED_EVERY + 5))
        return seen, {path for path, _ in tree.flatten_with_path(runner.get_metrics())}

    quick, quick_keys = sample()
    monkeypatch.setenv("RLLIB_SHORTCUTS", "0")
    general, keys = sample()
    tree.map_structure(partial(np.testing.assert_array_equal, strict=True), quick, general)
    assert quick_keys == keys


def acting_module(**model_config):
    config = small_ppo(0).environment("Pendulum-v1").rl_module(model_config=model_config)
    return SingleAgentEnvRunner(config=config).module


@pytest.mark.parametrize(
    "model_config",
    [
        {},
        {"vf_share_layers": True, "head_fcnet_hiddens": [5]},
        {"fcnet_activation": "relu", "log_std_clip_param": 0.01},
    ],
)
def test_a_default_network_explores_with_the_same_numbers(model_config):
    module, batch = acting_module(**model_config), {"obs": 9 * torch.randn(4, 3)}
    quick = acting.explored(module, batch, {})
    torch.testing.assert_close(quick, module._forward_exploration(batch), rtol=0, atol=0)
    assert not quick["action_dist_inputs"].requires_grad


@pytest.mark.parametrize("settings", [{}, {"dueling": False}, {"num_atoms": 3}])
def test_dqn_explores_with_the_same_actions(settings):
    config = (
        DQNConfig().environment("Acrobot-v1").training(epsilon=[(0, 1.0), (9, 0.0)], **settings)
    )
    module, batch = SingleAgentEnvRunner(config=config).module, {"obs": torch.randn(40, 6)}
    if "num_atoms" not in settings:
        module.af.net.mlp[-1].bias.data[0] = -torch.inf  # An action that is ruled out.

    def actions(explore):
        torch.manual_seed(1)
        return [explore(step)["actions"] for step in range(10)], torch.rand(1)

    quick = actions(lambda step: module.forward_exploration(batch, t=step))
    general = actions(lambda step: module._forward_exploration(batch, t=step))
    torch.testing.assert_close(quick, general, rtol=0, atol=0)


VALUES = st.integers(-9, 9) | st.floats(-9, 9) | st.just(np.nan)
KINDS = [{}, {"window": 2}, *({"reduce": way} for way in ("mean", "sum", "lifetime_sum", "max"))]


@quickly
@given(st.lists(st.lists(st.tuples(st.integers(0, 5), VALUES), max_size=5), max_size=6))
def test_quick_metrics_give_the_same_numbers(rounds):
    def run():
        root, leaf, seen = MetricsLogger(root=True), MetricsLogger(root=False), []
        for logged in rounds:
            for kind, value in logged:
                leaf.log_value(("a", f"kind {kind}"), value, **KINDS[kind])
                leaf.log_value(("agent", kind), value)
                leaf.log_value(["a", f"kind {kind}"], 1, **KINDS[kind])
                leaf.log_dict({"loss": {"total": torch.tensor(float(value))}}, window=1)
            root.aggregate([leaf.reduce()], key="runners")
            seen.append(root.peek())
        return repr(tree.flatten_with_path([seen, root.reduce(compile=True)]))

    quick = run()
    with pytest.MonkeyPatch.context() as general:
        general.setenv("RLLIB_SHORTCUTS", "0")
        assert quick == run()


@quickly
@given(nests(st.sampled_from([1, None, "text", np.zeros(2), torch.ones(2)])))
def test_map_structure(structure):
    ours, theirs = episodes.map_structure(id, structure), tree.map_structure(id, structure)
    assert repr(ours) == repr(theirs)


@quickly
@given(
    arrays.arrays(
        st.sampled_from(["f8", "f4", "i8", "i4", "u1", "?"]), arrays.array_shapes(max_dims=2)
    ),
    st.floats(0, 1) | st.floats(0, 1, width=32).map(np.float32),
)
def test_discounted_sums(rewards, gamma):
    expected = scipy.signal.lfilter([1], [1, -gamma], rewards, axis=0)
    np.testing.assert_array_equal(episodes.discounted_sums(rewards, gamma), expected, strict=True)


@pytest.mark.parametrize("kind", [TorchCategorical, TorchDiagGaussian, TorchSquashedGaussian])
@quickly
@given(st.integers(1, 9), st.integers(1, 40), st.booleans(), st.sampled_from([0.1, 1, 3, 15]))
def test_drawing_actions(kind, rows, width, transposed, size):
    torch.manual_seed(0)
    logits = size * (torch.randn(2 * width, rows).T if transposed else torch.randn(rows, 2 * width))
    torch.manual_seed(1)
    distribution = kind.from_logits(logits)
    expected, next_draw = distribution.sample(), torch.rand(1)
    torch.manual_seed(1)
    batch = {"action_dist_inputs": logits}
    drawing.add_actions(mock.Mock(get_exploration_action_dist_cls=lambda: kind), batch)
    same = partial(torch.testing.assert_close, rtol=0, atol=0, equal_nan=True)
    same(batch["actions"], expected)
    same(batch["action_logp"], distribution.logp(expected))
    assert torch.rand(1) == next_draw


@pytest.mark.parametrize("draw", [drawing.gaussian, drawing.squashed_gaussian])
def test_a_spread_that_is_no_number_is_still_refused(draw):
    with pytest.raises(RuntimeError, match="std >= 0"):
        draw(torch.tensor([[0.0, np.nan]]))


def test_returns_are_discounted_without_scipy_signal():
    run_python("""
        import sys
        import numpy as np
        from ray.rllib.evaluation.postprocessing import discount_cumsum

        assert discount_cumsum(np.ones(3, "f4"), 0.5).tolist() == [1.75, 1.5, 1]
        assert "scipy.signal" not in sys.modules
    """)


def test_a_learner_s_threads_soon_stop_spinning():
    openmp = ctypes.CDLL(torch._C.__file__)
    if not hasattr(openmp, "kmp_get_blocktime"):
        pytest.skip("This PyTorch does not use LLVM's OpenMP.")
    config = small_ppo(0)
    runner = SingleAgentEnvRunner(config=config)
    learner = config.build_learner(spaces=runner.get_spaces())

    def update():
        learner.update(episodes=runner.sample(num_timesteps=10))
        return openmp.kmp_get_blocktime()

    with ThreadPoolExecutor() as other_thread:
        for milliseconds in (openmp.kmp_get_blocktime(), other_thread.submit(update).result()):
            assert milliseconds == 1, f"each thread spins for {milliseconds} ms"
