"""The default networks learn from bytes, and far from zero, as from what is scaled by hand."""

from importlib.util import find_spec

import numpy as np
import pytest
import tree
from gymnasium.spaces import Box, Dict, Discrete
from ray.rllib._distro.learning.scaling import tables
from ray.rllib.algorithms.algorithm import Algorithm
from scenarios import cells, known_answers, solved_tasks
from scenarios.cells import Cell
from scenarios.solved_tasks import SEEN, VIEWS
from training import built, raises

pytestmark = pytest.mark.environments("torch", "tf")
HAS_TORCH = bool(find_spec("torch"))
MODES = ("new", "torch") if HAS_TORCH else ("tf2", "tf")
needs_torch = pytest.mark.skipif(not HAS_TORCH, reason="The new API stack needs PyTorch")
needs_tf = pytest.mark.skipif(HAS_TORCH, reason="It is about TensorFlow")

(BYTES, PICTURES), (FLOATS, FRACTIONS) = VIEWS["bytes"], VIEWS["floats"]
FAR, NEAR = Box(1000, 1008, (5,)), Box(-1, 1, (5,))


def mixed(camera, pictures, gauge, readings):
    space = Dict(gauge=gauge, camera=camera, mode=Discrete(2), speed=Box(-9, 9, (1,)))
    shown = zip(pictures, readings, strict=True)
    return space, [{"camera": c, "gauge": g, "mode": 1, "speed": np.float32([5])} for c, g in shown]


MORE_VIEWS = {
    "thousand": (FAR, 1000 + 8 * SEEN),
    "near": (NEAR, 2 * SEEN - 1),
    "dict": mixed(BYTES, PICTURES, FAR, 1000 + 8 * SEEN),
    "scaled-dict": mixed(FLOATS, FRACTIONS, NEAR, 2 * SEEN - 1),
    "grey": (Box(0, 255, (10, 10, 1), np.uint8), PICTURES[..., :1]),
    "scaled-grey": (Box(0, 1, (10, 10, 1)), FRACTIONS[..., :1]),
    # As from a wrapper that scales, and does not say so in its space.
    "false-bytes": (BYTES, FRACTIONS),
}
BY_HAND = {"bytes": "floats", "thousand": "near", "dict": "scaled-dict", "grey": "scaled-grey"}


@pytest.fixture(autouse=True)
def more_views(monkeypatch):
    for name, view in MORE_VIEWS.items():
        monkeypatch.setitem(solved_tasks.VIEWS, name, view)
        monkeypatch.setitem(cells.ENV_OPTIONS, name, {"view": name})


def config_for(mode, name, view, *options):
    config = known_answers.config_for(Cell(mode, name, "time-limit", (view, *options)))
    if name == "PPO":
        config.training(train_batch_size=16, minibatch_size=16, num_epochs=1)
    if name in ("DQN", "SAC", "TQC"):
        config.training(num_steps_sampled_before_learning_starts=8)
        config.reporting(min_sample_timesteps_per_iteration=16)
    if mode == "tf2":
        config.framework(eager_tracing="traced" in options)
    if mode == "new" and "dict" in view:
        from ray.rllib.connectors.env_to_module import FlattenObservations

        config.env_runners(env_to_module_connector=lambda *_: FlattenObservations())
    if "unflattened" in options:
        config.experimental(_disable_preprocessor_api=True)
    if "plain-critic" in options:
        config.training(q_model_config={"fcnet_hiddens": [8]})
    if "stacked" in options:
        from ray.rllib.connectors.env_to_module.frame_stacking import FrameStackingEnvToModule
        from ray.rllib.connectors.learner.frame_stacking import FrameStackingLearner

        config.env_runners(
            env_to_module_connector=lambda *_: FrameStackingEnvToModule(num_frames=3)
        )
        config.learners(learner_connector=lambda *_: FrameStackingLearner(num_frames=3))
    return config


def weights_of(algorithm):
    return tree.map_structure(np.copy, algorithm.get_weights())["default_policy"]


def trained(config):
    with built(config) as algorithm:
        algorithm.train()
        return weights_of(algorithm)


def without_tables(weights):
    if isinstance(weights, list):
        return weights[:-1]
    assert any(name.endswith(tables.KEY) for name in weights), "It learns otherwise: no table"
    return {name: it for name, it in weights.items() if not name.endswith(tables.KEY)}


def require_same(found, wanted):
    for ours, theirs in zip(tree.flatten(found), tree.flatten(wanted), strict=True):
        np.testing.assert_array_equal(ours, theirs, "It learns otherwise")


def scores(algorithm, shown):
    """What the env runner's network makes of the observations."""
    if not algorithm.config.enable_rl_module_and_learner:
        return algorithm.get_policy().compute_actions(shown)[2]["action_dist_inputs"]
    import torch

    outputs = algorithm.get_module().forward_exploration({"obs": torch.from_numpy(shown)})
    return outputs["action_dist_inputs"].numpy()


def cases(quick, everything):
    return [
        pytest.param(case, id="-".join(case), marks=() if case in quick else pytest.mark.slow)
        for case in everything
        if case[0] in MODES
    ]


# Not in graph mode, where the further operations change what a seed draws.
SEEDED = ("new", "torch", "tf2")
ALIKE = cases(
    [("new", "PPO", "dict"), ("new", "SAC", "bytes"), ("tf2", "PPO", "dict")],
    [
        *((mode, "PPO", view) for mode in SEEDED for view in ("bytes", "thousand", "dict")),
        *((mode, "PPO", "bytes", "lstm") for mode in SEEDED),
        *((mode, "DQN", "bytes") for mode in SEEDED),
        *((mode, "SAC", view) for mode in SEEDED for view in ("bytes", "thousand")),
        *((mode, "PPO", "dict", "unflattened") for mode in ("torch", "tf2")),
        ("new", "PPO", "grey", "stacked"),
        ("new", "DQN", "bytes", "lstm"),
        ("new", "SAC", "thousand", "plain-critic"),
        ("new", "TQC", "bytes"),
    ],
)


@pytest.mark.parametrize("case", ALIKE)
def test_it_learns_as_if_the_environment_had_scaled(case):
    mode, name, view, *options = case
    raw, by_hand = (trained(config_for(mode, name, it, *options)) for it in (view, BY_HAND[view]))
    require_same(without_tables(raw), by_hand)


ANSWERS = [
    *(Cell("new", name, "time-limit", ("far",)) for name in ("PPO", "DQN", "SAC")),
    *(Cell("new", name, "choice", ("bytes",)) for name in ("APPO", "IMPALA")),
]


@needs_torch
@pytest.mark.slow
@pytest.mark.parametrize("cell", ANSWERS, ids=str)
def test_the_known_answer_is_learned(cell):
    known_answers.check(cell)


@pytest.mark.parametrize(
    "case", cases([("new",), ("tf",)], [("new",), ("torch",), ("tf2", "traced"), ("tf",)])
)
def test_weights_act_as_they_were_trained(case, tmp_path):
    mode, *options = case
    stock = config_for(mode, "PPO", "thousand", *options)
    stock.scale_observations = False
    shown = MORE_VIEWS["thousand"][1]
    with built(stock) as plain, built(config_for(mode, "PPO", "thousand", *options)) as scaling:
        scaled, scaled_weights = scores(scaling, shown), scaling.get_weights()
        unscaled = scores(plain, shown)
        assert np.ptp(scaled, 0).max() > 10 * np.ptp(unscaled, 0).max()
        plain.save(str(tmp_path / "old"))

        scaling.restore(str(tmp_path / "old"))
        np.testing.assert_array_equal(scores(scaling, shown), unscaled)
        require_same(weights_of(scaling), weights_of(plain))
        scaling.save(str(tmp_path / "again"))
        scaling.set_weights(scaled_weights)
        np.testing.assert_array_equal(scores(scaling, shown), scaled)
        scaling.set_weights(plain.get_weights())
        np.testing.assert_array_equal(scores(scaling, shown), unscaled)

        if mode == "tf":
            with raises("scale_observations = True"):
                plain.set_weights(scaled_weights)
        else:
            plain.set_weights(scaled_weights)
            np.testing.assert_array_equal(scores(plain, shown), scaled)
    again = Algorithm.from_checkpoint(str(tmp_path / "again"))
    np.testing.assert_array_equal(scores(again, shown), unscaled)
    again.stop()


@needs_torch
def test_a_target_network_scales_as_the_network_that_it_follows():
    from ray.rllib.algorithms.dqn.torch.default_dqn_torch_rl_module import DefaultDQNTorchRLModule
    from ray.rllib.core.learner.utils import update_target_network

    def module(**model):
        built = DefaultDQNTorchRLModule(
            observation_space=Box(1000.3, 1001.7, (5,)),
            action_space=Discrete(2),
            model_config=config_for("new", "DQN", "far").model_config | model,
        )
        return built, built.get_state()

    (learning, first), (_, unscaled) = module(), module(scale_observations=False)
    learning.make_target_networks()
    main, target = learning.get_target_network_pairs()[0]
    for _ in range(50):
        update_target_network(main_net=main, target_net=target, tau=0.003)
    np.testing.assert_array_equal(target.state_dict()[tables.KEY], first[f"encoder.{tables.KEY}"])
    learning.set_state(unscaled)
    assert tables.KEY not in target.state_dict()
    learning.set_state(first)
    assert tables.KEY in target.state_dict()


@needs_torch
def test_what_a_connector_has_scaled_is_not_scaled_again():
    from ray.rllib.connectors.env_to_module import MeanStdFilter
    from ray.rllib.connectors.env_to_module.observation_preprocessor import (
        SingleAgentObservationPreprocessor,
    )

    class Divide(SingleAgentObservationPreprocessor):
        def recompute_output_observation_space(self, observation_space, action_space):
            return observation_space

        def preprocess(self, observation, episode):
            return np.float32(observation / 255)

    def with_connector(kind, scales):
        config = config_for("new", "PPO", "bytes")
        config.scale_observations = scales
        return trained(config.env_runners(env_to_module_connector=lambda *_: kind()))

    require_same(without_tables(with_connector(Divide, True)), with_connector(Divide, False))
    assert not any(tables.KEY in name for name in with_connector(MeanStdFilter, True))


@pytest.mark.slow
def test_what_a_wrapper_or_a_filter_has_scaled_is_not_scaled_again():
    mode = "torch" if HAS_TORCH else "tf2"
    by_hand = trained(config_for(mode, "PPO", "floats"))
    falsely = config_for(mode, "PPO", "false-bytes").environment(disable_env_checking=True)
    require_same(without_tables(trained(falsely)), by_hand)
    filtering = config_for(mode, "PPO", "bytes").env_runners(observation_filter="MeanStdFilter")
    assert len(trained(filtering)) == len(by_hand)


def test_values_are_scaled_once_in_whatever_form_they_come():
    def scaled(space, rows):
        table, rows = tables.for_space(space), np.asarray(rows)
        if HAS_TORCH:
            import torch

            seen = tables.in_torch(torch.tensor(rows), torch.tensor(table), tables.Kinds.of(table))
        else:
            seen = tables.in_tensorflow(rows, table, tables.Kinds.of(table))
        return seen.numpy()

    pair = Box(0, 255, (2,), np.uint8)
    np.testing.assert_allclose(
        scaled(pair, np.uint8([[255, 51], [1, 0]])), [[1, 0.2], [1 / 255, 0]]
    )
    raw, done = np.float32([[255, 51], [2, 0], [99.5, 3]]), np.float32([[1, 0], [-2.5, 0.3]])
    np.testing.assert_allclose(scaled(pair, [*raw, *done]), [*raw / 255, *done], rtol=1e-6)
    gauges = Box(np.float32([1000, -30, 0, 50]), np.float32([1010, -20, 5, 50]))
    found = scaled(gauges, np.float32([[1010, -30, 4, 50], [0, 0, 0, 0], [0.5, -1, 4, 0]]))
    assert found.tolist() == [[1, -1, 4, 0], [0, 0, 0, 0], [0.5, -1, 4, 0]]


@pytest.mark.parametrize(
    "space",
    [
        Box(-np.inf, np.inf, (2,)),
        Box(1000, np.inf, (2,)),
        Box(0, 255, (4, 4, 3)),
        Box(0, 1, (4, 4, 3), np.uint8),
        Box(2, 3, ()),
        Box(10, 1000, (2,)),
    ],
    ids=str,
)
def test_other_spaces_are_left_alone(space):
    assert tables.for_space(space) is None


@needs_torch
@pytest.mark.slow
def test_dreamer_draws_the_scaled_image():
    import torch
    from ray.rllib.algorithms.dreamerv3 import DreamerV3Config

    def loss_inputs(space, seen):
        config = DreamerV3Config().training(model_size="nano", batch_length_T=2)
        torch.manual_seed(0)
        module = config.get_rl_module_spec(spaces={"default_policy": (space, Discrete(2))}).build()
        first = torch.tensor([[1.0, 0.0]])
        batch = {"obs": torch.tensor(seen), "actions": torch.eye(2)[None], "is_first": first}
        outputs = module.forward_train(batch)
        h = torch.zeros_like(module.get_initial_state()["h"]).reshape(1, -1)
        acting = module.world_model.compute_posterior_z(batch["obs"][:, :1], h)
        return [it.detach() for it in (*outputs.values(), acting) if torch.is_tensor(it)]

    seen = np.random.default_rng(0).integers(256, size=(1, 2, 64, 64, 3), dtype=np.uint8)
    raw = loss_inputs(Box(0, 255, (64, 64, 3), np.uint8), seen)
    require_same(raw, loss_inputs(Box(0, 1, (64, 64, 3)), np.float32(seen / 255)))


@needs_tf
@pytest.mark.slow
@pytest.mark.parametrize(("mode", "scales"), [("tf", True), ("tf2", True), ("tf2", False)])
def test_a_saved_model_scales_as_its_policy_does(mode, scales, tmp_path):
    import tensorflow as tf

    config = config_for(mode, "PPO", "bytes", "box")
    config.scale_observations = scales
    with built(config) as algorithm:
        algorithm.train()
        algorithm.export_policy_model(str(tmp_path))
        wanted = [algorithm.compute_single_action(it, explore=False) for it in PICTURES]
    found = tf.saved_model.load(str(tmp_path)).signatures["act"](obs=tf.constant(PICTURES))
    np.testing.assert_allclose(found["action"], wanted, atol=1e-5)
