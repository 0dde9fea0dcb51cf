"""Each shortcut against the general code that it replaces."""

import contextlib
import cProfile
import ctypes
import inspect
import pstats
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest
import scipy.signal
import torch
import tree
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from ray.rllib._distro.speed import quick_acting, quick_metrics, quick_steps, shortcuts
from ray.rllib.connectors.common import BatchIndividualItems
from ray.rllib.core.distribution.torch.torch_distribution import TorchDiagGaussian
from ray.rllib.core.rl_module.torch import TorchRLModule
from ray.rllib.env.single_agent_env_runner import SingleAgentEnvRunner
from ray.rllib.utils.metrics.metrics_logger import MetricsLogger
from ray.rllib.utils.metrics.utils import to_snake_case
from ray.rllib.utils.torch_utils import update_target_network
from scenarios.processes import run_python
from small_runs import small_ppo

pytestmark = pytest.mark.environments("torch")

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
    calls = {place[:2]: count for place, (count, *_) in pstats.Stats(profile).stats.items()}

    def count(function):
        code = inspect.unwrap(function).__code__
        return calls.get((code.co_filename, code.co_firstlineno), 0)

    assert count(TorchRLModule.forward_exploration) >= 50
    long_ways = (
        torch.nn.Sequential.forward,
        to_snake_case,
        torch.distributions.Categorical.__init__,
        torch.nn.Module.__setattr__,
        BatchIndividualItems.__call__,
        MetricsLogger._maybe_create_stats_object,
    )
    assert not [way for way in long_ways if count(way) >= 50], "every step takes the long way"


@pytest.mark.parametrize("env", ["CartPole-v1", "Pendulum-v1"])
def test_quick_connectors_give_the_same_episodes(env, monkeypatch):
    def sample():
        config = small_ppo(0).environment(env).env_runners(num_envs_per_env_runner=3)
        runner = SingleAgentEnvRunner(config=config.debugging(seed=1))
        episodes = runner.sample(num_timesteps=90)
        columns = [
            [it.get_observations(), it.get_actions(), it.get_extra_model_outputs("action_logp")]
            for it in episodes
        ]
        return columns, {path for path, _ in tree.flatten_with_path(runner.get_metrics())}

    quick, quick_keys = sample()
    monkeypatch.setattr(quick_steps, "TIMED_EVERY", 1)
    monkeypatch.setattr(shortcuts, "sampled", lambda *_: False)
    monkeypatch.setattr(quick_acting, "explored", lambda *_: None)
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
    quick = quick_acting.explored(module, batch)
    torch.testing.assert_close(quick, module._forward_exploration(batch), rtol=0, atol=0)
    assert not quick["action_dist_inputs"].requires_grad


def doubled(_layer, _inputs, output):
    return 2 * output


CHANGES = {
    "a hook": lambda module: module.pi.net.mlp[0].register_forward_hook(doubled),
    "a hook on all": lambda _: torch.nn.modules.module.register_module_forward_hook(
        lambda layer, *rest: doubled(layer, *rest) if type(layer) is torch.nn.Tanh else None
    ),
    "a new layer": lambda module: module.pi.net.mlp.extend([torch.nn.Dropout(), torch.nn.ELU()]),
    "a new method": lambda module: setattr(module.pi, "_forward", lambda x: x[:, :2]),
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_network_that_is_changed_later_explores_as_changed(change):
    module, batch = acting_module(), {"obs": 9 * torch.randn(16, 3)}
    before = module.forward_exploration(batch)["action_dist_inputs"]
    with contextlib.ExitStack() as undo:
        undo.callback(getattr(CHANGES[change](module), "remove", lambda: None))
        after = module.forward_exploration(batch)["action_dist_inputs"]
        assert torch.equal(after, module.forward_inference(batch)["action_dist_inputs"])
    assert not torch.equal(after, before)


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
                leaf.log_dict({"loss": {"total": torch.tensor(float(value))}}, window=1)
            root.aggregate([leaf.reduce()], key="runners")
            seen.append(root.peek())
        return repr(tree.flatten_with_path([seen, root.reduce(compile=True)]))

    quick = run()
    with pytest.MonkeyPatch.context() as general:
        for name in ("existing", "reduced", "merged"):
            general.setattr(quick_metrics, name, lambda *_: None)
        assert quick == run()


def test_one_step_of_an_lstm():
    layer = torch.nn.LSTM(5, 7, batch_first=True).eval()
    inputs, state = torch.randn(3, 1, 5), (torch.randn(1, 3, 7), torch.randn(1, 3, 7))
    torch.testing.assert_close(shortcuts.lstm(layer, inputs, state), layer(inputs, state))


def test_a_target_network_with_buffers_goes_the_general_way():
    for make in (partial(torch.nn.Linear, 2, 2), partial(torch.nn.BatchNorm1d, 2)):
        main, target = make(), make()
        expected = 0.25 * main.weight + 0.75 * target.weight
        update_target_network(main, target, 0.25)
        assert torch.equal(target.weight, expected)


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


@quickly
@given(st.integers(1, 9), st.integers(1, 40), st.booleans())
def test_sample_gaussian(rows, width, transposed):
    torch.manual_seed(0)
    logits = 3 * (torch.randn(2 * width, rows).T if transposed else torch.randn(rows, 2 * width))
    torch.manual_seed(1)
    distribution = TorchDiagGaussian.from_logits(logits)
    expected, next_draw = distribution.sample(), torch.rand(1)
    torch.manual_seed(1)
    actions, logp = shortcuts.sample_gaussian(logits)
    assert torch.equal(actions, expected) and torch.equal(logp, distribution.logp(expected))
    assert torch.rand(1) == next_draw


def test_a_spread_that_is_no_number_is_still_refused():
    with pytest.raises(RuntimeError, match="std >= 0"):
        shortcuts.sample_gaussian(torch.tensor([[0.0, np.nan]]))


def test_train_and_eval_respect_what_a_submodule_overrides():
    class Frozen(torch.nn.Dropout):
        def train(self, mode=True):
            return super().train(False)

    class Watched(torch.nn.Module):
        """As a scripted module, which passes `training` on to its compiled code."""

        def __setattr__(self, name, value):
            super().__setattr__("told" if name == "training" else name, value)

    class Module(TorchRLModule):
        def setup(self):
            self.layers = torch.nn.Sequential(torch.nn.Dropout(), Frozen())
            self.watched = Watched()
            self.register_module("absent", None)

    module = Module()
    for mode in (False, True, False):
        assert module.train(mode) is module
        assert [part.training for part in (module, *module.layers)] == [mode, mode, False]
        assert module.watched.told is mode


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
