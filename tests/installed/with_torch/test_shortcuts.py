"""Each shortcut against the general code that it replaces."""

import cProfile
import ctypes
import pstats
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import scipy.signal
import torch
import tree
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from ray.rllib.core.rl_module.torch import TorchRLModule
from ray.rllib.env.single_agent_env_runner import SingleAgentEnvRunner
from ray.rllib.utils import shortcuts
from ray.rllib.utils.metrics.stats.mean import MeanStats
from scenarios.processes import run_python
from small_runs import small_ppo

quickly = settings(derandomize=True, deadline=None, database=None, max_examples=100)


def nests(leaves):
    def containers(inner):
        return st.tuples(inner, inner) | st.lists(inner) | st.dictionaries(st.text("abc"), inner)

    return st.recursive(leaves, containers, max_leaves=6)


def test_sampling_takes_them():
    runner = SingleAgentEnvRunner(config=small_ppo(0))
    runner.sample(num_timesteps=5)
    with cProfile.Profile() as profile:
        runner.sample(num_timesteps=50)
    often = {
        (file.rpartition("site-packages/")[2], function)
        for (file, _, function), (calls, *_) in pstats.Stats(profile).stats.items()
        if calls >= 50
    }
    assert ("torch/nn/modules/linear.py", "forward") in often
    long_ways = {
        ("ray/rllib/utils/metrics/utils.py", "to_snake_case"),
        ("torch/distributions/categorical.py", "__init__"),
        ("torch/nn/modules/module.py", "__setattr__"),
    }
    assert not often & long_ways, "every step takes the long way"


@quickly
@given(nests(st.text("ab") | st.integers() | st.none()))
def test_flat_key(key):
    assert shortcuts.flat_key(key) == tuple(tree.flatten(key))


@quickly
@given(nests(st.sampled_from([1, None, "text", np.zeros(2), torch.ones(2)])))
def test_map_structure(structure):
    ours, theirs = shortcuts.map_structure(id, structure), tree.map_structure(id, structure)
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
    np.testing.assert_array_equal(shortcuts.discounted_sums(rewards, gamma), expected, strict=True)


@quickly
@given(arrays.arrays(st.sampled_from(["f2", "f4"]), arrays.array_shapes(min_dims=0, min_side=0)))
def test_all_finite(values):
    assert shortcuts.all_finite(torch.tensor(values)) == np.isfinite(values).all()


def test_finite_values_whose_sum_overflows():
    assert shortcuts.all_finite(torch.full([4], 3e38))


@quickly
@given(st.integers(-(2**62), 2**62) | st.floats(allow_nan=False))
def test_the_mean_of_one_value(value):
    stats = MeanStats()
    stats.push(value)
    np.testing.assert_array_equal(stats.reduce(), np.nanmean([value]), strict=True)


@quickly
@given(
    arrays.arrays(
        "f4", arrays.array_shapes(min_dims=2, max_dims=2), elements=st.floats(-8, 8, width=32)
    )
)
def test_sample_categorical(logits):
    logits = torch.from_numpy(logits)
    torch.manual_seed(1)
    distribution = torch.distributions.Categorical(logits=logits)
    expected, next_draw = distribution.sample(), torch.rand(1)
    torch.manual_seed(1)
    actions, logp = shortcuts.sample_categorical(logits)
    assert torch.equal(actions, expected) and torch.equal(logp, distribution.log_prob(expected))
    assert torch.rand(1) == next_draw


def test_train_and_eval_respect_what_a_submodule_overrides():
    class Frozen(torch.nn.Dropout):
        def train(self, mode=True):
            return super().train(False)

    class Module(TorchRLModule):
        def setup(self):
            self.layers = torch.nn.Sequential(torch.nn.Dropout(), Frozen())
            self.scripted = torch.jit.script(torch.nn.Dropout(1.0))
            self.register_module("absent", None)

    module = Module()
    for mode in (False, True, False):
        assert module.train(mode) is module
        assert [part.training for part in (module, *module.layers)] == [mode, mode, False]
        assert module.scripted(torch.ones(1)).item() == (not mode)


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
