"""Whatever a program does to its networks, it gets the same numbers with and without fast paths."""

import contextlib
import functools
import inspect
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import numpy as np
import pytest
import torch
import tree
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from ray.rllib.algorithms.dqn import DQNConfig
from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.algorithms.sac import SACConfig
from ray.rllib.core.distribution.torch.torch_distribution import (
    TorchDeterministic,
    TorchDiagGaussian,
)
from ray.rllib.core.rl_module.rl_module import RLModuleSpec
from ray.rllib.core.rl_module.torch import TorchRLModule
from ray.rllib.env.single_agent_env_runner import SingleAgentEnvRunner
from ray.rllib.utils.torch_utils import set_torch_seed, update_target_network
from torch import nn
from torch.nn.utils import parametrize
from torch.optim.optimizer import (
    register_optimizer_step_post_hook,
    register_optimizer_step_pre_hook,
)

pytestmark = pytest.mark.environments("torch")


@pytest.fixture(autouse=True, scope="module")
def undo_what_a_seed_sets():
    before = torch.are_deterministic_algorithms_enabled()
    yield
    torch.use_deterministic_algorithms(before)


def assert_unnoticed(program):
    results = []
    for switch in "10":
        with mock.patch.dict("os.environ", RLLIB_SHORTCUTS=switch), contextlib.ExitStack() as undo:
            torch.manual_seed(0)
            results.append(program(undo))
    tree.map_structure(functools.partial(np.testing.assert_array_equal, strict=True), *results)


class Halved(nn.Linear):
    def forward(self, x):
        return super().forward(x) / 2


class Half(nn.Module):
    def forward(self, x):
        return x / 2


class Centre(nn.Module):
    """It replaces its buffer with a new tensor."""

    def __init__(self):
        super().__init__()
        self.register_buffer("mean", torch.zeros(()))

    def forward(self, x):
        if self.training:
            self.mean = 0.9 * self.mean + 0.1 * (x.detach().mean() + 1)
        return x - self.mean


def width(layers):
    return [layer for layer in layers if isinstance(layer, nn.Linear)][-1].out_features


def frozen(size):
    return nn.Linear(size, size).requires_grad_(False)


def halve_output(_layer, _inputs, output):
    return output / 2


def halve_state(_layer, state, prefix, *_):
    state[prefix + "bias"] = state[prefix + "bias"] / 2


def private_buffer(layers, _):
    layers[0].register_buffer("private", torch.rand(()), persistent=False)


def new_parameter(layers, _):
    """Only where no optimizer holds the old one."""
    if layers[0].bias.grad is None:
        layers[0].bias = nn.Parameter(layers[0].bias.detach().clone())


# Each changes a Sequential. `common` gives all the Sequentials of a module the same frozen layer.
TO_LAYERS = {
    "subclassed": lambda layers, _: setattr(layers[0], "__class__", Halved),
    "hooked": lambda layers, _: layers[0].register_forward_hook(halve_output),
    "hooked before": lambda layers, _: layers.register_forward_pre_hook(lambda _, x: x[0] / 2),
    "hooked when saved": lambda layers, _: layers[0].register_state_dict_post_hook(halve_state),
    "hooked when loaded": lambda layers, _: layers[0].register_load_state_dict_pre_hook(
        halve_state
    ),
    "own forward": lambda layers, _: setattr(
        layers, "forward", lambda x: nn.Sequential.forward(layers, x) / 2
    ),
    "parametrized": lambda layers, _: parametrize.register_parametrization(
        layers[0], "weight", Half()
    ),
    "quantised": lambda layers, _: layers.append(torch.ao.quantization.FakeQuantize()),
    "reassigned buffer": lambda layers, _: layers.append(Centre()),
    "private buffer": private_buffer,
    "batch norm": lambda layers, _: layers.append(nn.BatchNorm1d(width(layers), affine=False)),
    "dropout": lambda layers, _: layers.append(nn.Dropout()),
    "used twice": lambda layers, _: layers.extend([frozen(width(layers))] * 2),
    "shared": lambda layers, common: layers.append(common(width(layers))),
    "one more layer": lambda layers, _: layers.append(frozen(width(layers))),
    "new parameter": new_parameter,
}


def halving(kind, name):
    right = getattr(kind, name)
    return mock.patch.object(kind, name, functools.wraps(right)(lambda *given: right(*given) / 2))


TO_EVERYTHING = {
    "global hook": lambda: nn.modules.module.register_module_forward_hook(
        lambda layer, _, output: output / 2 if type(layer) is nn.Linear else None
    ),
    "patched layer": lambda: halving(nn.Linear, "forward"),
    "borrowed method": lambda: mock.patch.object(nn.Tanh, "forward", nn.Sigmoid.forward),
    "patched distribution": lambda: halving(TorchDiagGaussian, "sample"),
    "patched greedy action": lambda: mock.patch.object(
        TorchDeterministic, "sample", lambda self: 0 * self.loc
    ),
    "patched set_state": lambda: mock.patch.object(TorchRLModule, "set_state", lambda *_: None),
}
CHANGES = [*TO_LAYERS, *TO_EVERYTHING]
ALGORITHMS = {
    "PPO": (PPOConfig, "CartPole-v1"),
    "continuous PPO": (PPOConfig, "Pendulum-v1"),
    "DQN": (DQNConfig, "CartPole-v1"),
    "SAC": (SACConfig, "Pendulum-v1"),
}


def build(name, hiddens, envs):
    kind, env = ALGORITHMS[name]
    config = kind().environment(env).env_runners(num_env_runners=0, num_envs_per_env_runner=envs)
    config.rl_module(model_config={"fcnet_hiddens": hiddens, "head_fcnet_hiddens": [3]})
    config.reporting(min_time_s_per_iteration=0, min_sample_timesteps_per_iteration=3)
    config.training(train_batch_size_per_learner=6)
    if kind is PPOConfig:
        config.training(minibatch_size=6, num_epochs=1)
    else:
        config.training(num_steps_sampled_before_learning_starts=0, target_network_update_freq=1)
    # Each connector inspects the whole call stack, which is slow under pytest.
    with ThreadPoolExecutor() as short_stack:
        return short_stack.submit(config.debugging(seed=0, log_sys_usage=False).build_algo).result()


def training(name, changes, in_encoders=True, hiddens=(4,), envs=1):
    """The changes come after an iteration, when anything that remembers has made up its mind."""

    def program(undo):
        algorithm = build(name, list(hiddens), envs)
        undo.callback(algorithm.stop)
        runner = algorithm.env_runner
        modules = algorithm.learner_group._learner.module["default_policy"], runner.module
        algorithm.train()
        for change in changes:
            if change in TO_EVERYTHING:
                undo.enter_context(TO_EVERYTHING[change]())
                continue
            for module in modules:
                common = functools.cache(frozen)
                for path, part in list(module.named_modules()):
                    if type(part) is nn.Sequential and ("encoder" in path) == in_encoders:
                        TO_LAYERS[change](part, common)
        results = [algorithm.train() for _ in range(2)]
        episodes = runner.sample(num_timesteps=4)
        return {
            "losses": [it["learners"]["default_policy"]["total_loss"] for it in results],
            "actions": [it.get_actions() for it in episodes],
            "outputs": [{k: v.get() for k, v in it.extra_model_outputs.items()} for it in episodes],
            "tensors": [
                {
                    key: it.detach().numpy()
                    for key, it in (*m.named_parameters(), *m.named_buffers())
                }
                for m in modules
            ],
        }

    return program


@pytest.mark.parametrize("name", ["continuous PPO", "DQN"])
@pytest.mark.parametrize("change", CHANGES)
def test_each_change_alone(name, change):
    assert_unnoticed(training(name, [change]))


PROGRAMS = st.tuples(
    st.sampled_from(list(ALGORITHMS)),
    # In the order above, because a parametrized layer can take no other class.
    st.sets(st.sampled_from(CHANGES), max_size=3).map(lambda it: sorted(it, key=CHANGES.index)),
    st.booleans(),
    st.lists(st.integers(1, 7), min_size=1, max_size=2),
    st.integers(1, 3),
)
seeded = functools.partial(
    settings, derandomize=True, deadline=None, database=None, phases=[Phase.generate]
)


@seeded(max_examples=15)
@given(PROGRAMS)
def test_changes_together(choices):
    assert_unnoticed(training(*choices))


@pytest.mark.slow
@seeded(max_examples=150)
@given(PROGRAMS)
def test_many_more_changes_together(choices):
    assert_unnoticed(training(*choices))


def halve_gradients(optimizer, *_):
    for parameter in optimizer.param_groups[0]["params"]:
        parameter.grad /= 2


def halve_weights(optimizer, *_):
    optimizer.param_groups[0]["params"][0].data /= 2


def first(optimizer):
    return optimizer.param_groups[0]["params"][0]


def with_option(**options):
    return lambda optimizer, _: optimizer.param_groups[0].update(options)


class Idle(torch.optim.Adam):
    def step(self):
        pass


def patch_step_before_pytorch_does(_, undo):
    idle = functools.wraps(inspect.unwrap(torch.optim.Adam.step))(lambda _: None)
    wrapped = torch.optim.Optimizer.profile_hook_step(idle)
    undo.enter_context(mock.patch.object(torch.optim.Adam, "step", wrapped))


TO_OPTIMIZERS = {
    "nothing": lambda *_: None,
    "hooked before": lambda it, _: it.register_step_pre_hook(halve_gradients),
    "hooked after": lambda it, _: it.register_step_post_hook(halve_weights),
    "all hooked before": lambda _, undo: undo.enter_context(
        register_optimizer_step_pre_hook(halve_gradients)
    ),
    "all hooked after": lambda _, undo: undo.enter_context(
        register_optimizer_step_post_hook(halve_weights)
    ),
    "subclassed": lambda it, _: setattr(it, "__class__", Idle),
    "own step": lambda it, _: setattr(it, "step", lambda: None),
    "patched step": patch_step_before_pytorch_does,
    "weight decay": with_option(weight_decay=0.5),
    "maximizing": with_option(maximize=True),
    "other betas": with_option(betas=(0.3, 0.5), eps=0.1),
    "a tensor as its rate": with_option(lr=torch.tensor(0.1)),
    "frozen": lambda it, _: first(it).requires_grad_(it.param_groups[0]["params"][-1] is first(it)),
    "forgetful": lambda it, _: it.state.pop(first(it)),
    "no number": lambda it, _: first(it).register_hook(lambda grad: grad * torch.nan),
}


@pytest.mark.parametrize("name", ["continuous PPO", "SAC"])
@pytest.mark.parametrize("change", TO_OPTIMIZERS)
def test_each_change_to_the_optimizers(name, change):
    def program(undo):
        algorithm = build(name, [4], 1)
        undo.callback(algorithm.stop)
        algorithm.train()
        optimizers = algorithm.learner_group._learner._named_optimizers.values()
        for optimizer in optimizers:
            TO_OPTIMIZERS[change](optimizer, undo)
        algorithm.train()
        states = [(it.param_groups[0]["params"], it.state_dict()["state"]) for it in optimizers]
        return tree.map_structure(lambda it: it.detach().numpy(), states)

    assert_unnoticed(program)


class HalvedLSTM(nn.LSTM):
    def forward(self, *given):
        out, state = super().forward(*given)
        return out / 2, state


def actor(module):
    return module.encoder.actor_encoder


def quantise(module, _):
    torch.ao.quantization.quantize_dynamic(module, {nn.Linear, nn.LSTM}, inplace=True)


def autocast(_, undo):
    undo.enter_context(torch.autocast("cpu", torch.bfloat16))


def own_lstm_forward(module, _):
    actor(module).lstm.forward = lambda x, state: (x / 2, state)


WHILE_ACTING = {
    "quantised": (False, quantise),
    "autocast": (False, autocast),
    "own head": (False, lambda module, _: setattr(module.pi, "_forward", lambda x: x[:, :2])),
    "scripted": (False, lambda module, _: module.pi.net.mlp.append(torch.jit.script(nn.Tanh()))),
    "quantised LSTM": (True, quantise),
    "LSTM subclass": (True, lambda module, _: setattr(actor(module).lstm, "__class__", HalvedLSTM)),
    "LSTM's own forward": (True, own_lstm_forward),
}


@pytest.mark.parametrize("change", WHILE_ACTING)
def test_a_network_that_only_acts(change):
    memory, apply = WHILE_ACTING[change]

    def program(undo):
        model = {"fcnet_hiddens": [4], "use_lstm": memory, "lstm_cell_size": 4, "max_seq_len": 2}
        config = PPOConfig().environment("Pendulum-v1").rl_module(model_config=model)
        module = SingleAgentEnvRunner(config=config).module
        batch = {"obs": torch.randn(5, 1, 3) if memory else torch.randn(5, 3)}
        if memory:
            state = module.get_initial_state()
            batch["state_in"] = tree.map_structure(lambda it: torch.randn(5, *it.shape), state)
        module.forward_exploration(batch)
        apply(module, undo)
        outputs = module.forward_exploration(batch)["action_dist_inputs"]
        # Exploring has a fast path, and inference has none for dense layers.
        assert torch.equal(outputs, module.forward_inference(batch)["action_dist_inputs"])
        return outputs.float().numpy()

    assert_unnoticed(program)


def test_an_own_module_with_one_number_for_each_env():
    class Damper(TorchRLModule):
        def _forward(self, batch, **_):
            return {"actions": -0.1 * batch["obs"][:, 2]}

    def program(_):
        config = PPOConfig().environment("Pendulum-v1").env_runners(num_envs_per_env_runner=2)
        config.rl_module(rl_module_spec=RLModuleSpec(Damper)).debugging(seed=0)
        episodes = SingleAgentEnvRunner(config=config).sample(num_timesteps=20)
        assert sum(map(len, episodes)) == 20
        return [it.get_observations() for it in episodes]

    assert_unnoticed(program)


def test_a_target_update_leaves_a_shared_layer_alone():
    shared = frozen(4)
    main, target = (nn.Sequential(shared, nn.Linear(4, 2)) for _ in range(2))
    before = shared.weight.clone()
    update_target_network(main, target, tau=1.0)
    assert torch.equal(shared.weight, before) and torch.equal(target[1].weight, main[1].weight)


def test_a_seed_leaves_pytorch_filling_new_memory():
    set_torch_seed(1)
    assert torch.utils.deterministic.fill_uninitialized_memory
