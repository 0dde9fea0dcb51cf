"""What the losses of DQN, SAC, TQC, CQL and IQL make of batches that are written by hand."""

import contextlib
import copy

import numpy as np
import pytest
import tree
from ray.rllib.algorithms.dqn import DQNConfig
from ray.rllib.algorithms.sac import SACConfig
from ray.rllib.core.rl_module.rl_module import RLModuleSpec
from ray.rllib.policy.sample_batch import MultiAgentBatch, SampleBatch
from ray.rllib.utils.numpy import convert_to_numpy
from scenarios.cells import Cell
from scenarios.known_answers import config_for, torch
from scenarios.solved_tasks import SEEN
from training import built, raises

pytestmark = pytest.mark.environments("torch", "tf")

DEFAULT, OTHER = ("new", "torch") if torch else ("tf2", "tf")
OLD = "torch" if torch else "tf2"
needs_torch = pytest.mark.skipif(not torch, reason="TensorFlow has no new API stack")


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


def last_steps(actions, rewards, weights=1.0):
    """Steps that start from one observation, and end their episodes."""
    count = len(rewards)
    seen, ones = np.tile(SEEN[0], (count, 1)), np.ones(count, np.float32)
    columns = {"obs": seen, "new_obs": seen, "actions": actions, "rewards": np.float32(rewards)}
    columns |= {"terminateds": ones > 0, "truncateds": ones < 0}
    return SampleBatch(columns, weights=ones * np.float32(weights), n_step=ones)


class Trainee:
    """The learner or the policy of an algorithm."""

    def __init__(self, algorithm):
        self.algorithm = algorithm
        is_new = algorithm.config.enable_rl_module_and_learner
        self.learner = algorithm.learner_group._learner if is_new else None
        self.network = self.learner.module["default_policy"] if is_new else algorithm.get_policy()

    def update(self, batch):
        if not self.learner:
            results = self.network.learn_on_batch(batch.copy())
            return results | results["learner_stats"]
        results = self.learner.update(batch=batch.copy().as_multi_agent(), timesteps={})
        return {name: it.peek() for name, it in results["default_policy"].items()}

    def scores(self):
        """The inputs of the action distribution."""
        if not self.learner:
            return self.network.compute_single_action(SEEN[0])[2]["action_dist_inputs"]
        outputs = self.network.forward_inference({"obs": torch.from_numpy(SEEN[:1])})
        return convert_to_numpy(outputs["action_dist_inputs"])[0]

    def set_scores(self, scores):
        """Of every head that has so many outputs."""

        def of(array):
            if np.shape(array) == np.shape(scores):
                return np.float32(scores)
            is_last = np.ndim(array) == 2 and len(scores) in np.shape(array)
            return np.zeros_like(array) if is_last else array

        if self.learner:
            self.network.set_state(tree.map_structure(of, self.network.get_state()))
        else:
            self.network.set_weights(tree.map_structure(of, self.network.get_weights()))


@contextlib.contextmanager
def trainee(mode, name, *options, **settings):
    config = config_for(Cell(mode, name, "choice", options))
    if name == "CQL":  # With its whole penalty, which needs more data than the known answers have.
        config.training(min_q_weight=type(config)().min_q_weight, bc_iters=20)
    with built(config.update_from_dict(settings)) as algorithm:
        yield Trainee(algorithm)


def value_of_a_rare_crash(mode, name, *options, weight=1.0, **settings):
    """It pays 2, but one time in 100 it costs 98. The batch holds that step five times."""
    rewards = np.float32([-98] * 5 + [2] * 99)
    is_box = Cell(mode, name, "choice", options).box
    actions = np.zeros((104, 1), np.float32) if is_box else np.zeros(104, np.int64)
    batch = last_steps(actions, rewards, np.where(rewards < 0, 0.2, 1) * weight)
    with trainee(mode, name, *options, **settings) as it:
        errors = [it.update(batch)["td_error"] for _ in range(100)]
    return abs(np.ravel(convert_to_numpy(errors[-1]))[0]) - 98


CRITICS = [(DEFAULT, "DQN", ()), (DEFAULT, "SAC", ()), (OTHER, "DQN", ())]
CRITICS += [("new", "TQC", ()), ("new", "SAC", ("discrete",)), ("torch", "SAC", ())] * bool(torch)
CRITICS += [slow(OTHER, "SAC", ("discrete",))]


@pytest.mark.parametrize(("mode", "name", "options"), CRITICS)
def test_the_critic_finds_the_mean(mode, name, options):
    value = value_of_a_rare_crash(mode, name, *options)
    assert value == pytest.approx(1, abs=0.1), "The value is not at the mean"


def test_hubers_loss_can_be_had_back():
    assert value_of_a_rare_crash(DEFAULT, "SAC", td_error_loss_fn="huber") > 1.8


def test_sac_refuses_an_unknown_loss():
    with raises("Set it to 'mse' or 'huber'"):
        value_of_a_rare_crash(DEFAULT, "SAC", td_error_loss_fn="l1")


@needs_torch
def test_tiny_importance_weights_still_give_a_gradient():
    assert value_of_a_rare_crash("new", "DQN", weight=1e-12) == pytest.approx(1, abs=0.1)


def exponents(config):
    """With which the algorithm draws from its buffer."""
    with built(config) as algorithm:
        buffer, options = algorithm.local_replay_buffer, algorithm.config.replay_buffer_config
        if config.enable_rl_module_and_learner:
            return buffer._alpha, options.get("beta")
        return tuple(buffer.underlying_buffer_call_args[name] for name in ("alpha", "beta"))


def test_a_named_buffer_gets_the_default_exponents():
    for cell in Cell(DEFAULT, "DQN", "in-turn"), Cell(OLD, "DQN", "choice"):
        config = config_for(cell)
        if not torch:  # Only another type replaces the default options.
            config.replay_buffer_config = {"type": config.replay_buffer_config["type"]}
        assert exponents(config) == pytest.approx((0, 1)), "The buffer has other exponents"
    assert exponents(config_for(Cell(OLD, "DQN", "choice", ("priorities",)))) == (0.6, 1)
    assert exponents(config.update_from_dict({"unbiased_replay": False})) == (0.6, 0.4)


@pytest.mark.parametrize("kind", [DQNConfig, SACConfig])
def test_a_capacity_leaves_the_exponents_alone(kind):
    options = kind().training(replay_buffer_config={"capacity": 10}).replay_buffer_config
    prefix = "" if torch else "prioritized_replay_"
    assert (options[f"{prefix}alpha"], options[f"{prefix}beta"]) == pytest.approx((0, 1))


@pytest.mark.parametrize(
    ("mode", "name"), [(OLD, "SAC"), slow(OLD, "CQL"), slow("new" if torch else "tf", "SAC")]
)
def test_a_saturated_policy_comes_back(mode, name):
    batch = last_steps(np.zeros((24, 1), np.float32), np.zeros(24))
    with trainee(mode, name, **({"bc_iters": 0} if name == "CQL" else {})) as it:
        it.set_scores([12, -2])
        for _ in range(30):
            results = it.update(batch)
        assert it.scores()[0] < 11.8, "The policy stayed saturated"
        assert results["alpha_value"] > 1


@needs_torch
def test_an_action_of_probability_zero_leaves_the_weights_finite():
    with trainee("new", "SAC", "discrete") as it:
        it.set_scores([200, 0])
        it.update(last_steps(np.zeros(24, np.int64), np.zeros(24)))
        assert all(np.isfinite(array).all() for array in tree.flatten(it.network.get_state()))


def action_from_random_data(it, scale, updates):
    """The best one is 0.5. No two batches are the same, and none has the configured size."""
    random, found = np.random.default_rng(0), []
    for _ in range(updates):
        actions = np.float32((np.arange(50) + random.random(50)) / 25 - 1)
        it.update(last_steps(actions[:, None], -scale * (actions - 0.5) ** 2))
        found.append(np.tanh(it.scores()[0]))
    return np.mean(found[-updates // 3 :])


@needs_torch
@pytest.mark.parametrize("scale", [0.01, slow(1), 1000])
def test_iql_prefers_the_better_action_at_any_scale(scale):
    with trainee("new", "IQL") as it:
        assert action_from_random_data(it, scale, 200) > 0.25, "It has no preference"


@needs_torch
@pytest.mark.parametrize("name", ["SAC", slow("TQC"), slow("CQL")])
def test_a_critic_tells_actions_apart_at_huge_rewards(name):
    with trainee("new", name) as it:
        assert action_from_random_data(it, 1000, 200) == pytest.approx(0.5, abs=0.2)


@needs_torch
@pytest.mark.slow
def test_cql_finds_the_best_action_despite_its_penalty():
    with trainee("new", "CQL", "wide-box") as it:
        assert action_from_random_data(it, 10, 150) == pytest.approx(0.5, abs=0.2)


@pytest.mark.parametrize("mode", ["torch" if torch else slow("tf2")])
def test_cql_learns_the_same_whatever_the_bounds(mode):
    def loss(*options):
        with trainee(mode, "CQL", *options) as it:
            return it.update(last_steps(np.zeros((24, 1), np.float32), np.ones(24)))["cql_loss"]

    assert loss("wide-box") == pytest.approx(loss(), rel=1e-4)


@needs_torch
@pytest.mark.parametrize("mode", ["new", "torch"])
def test_cql_stops_imitating_and_stays_so_after_a_restore(mode, tmp_path):
    batch = last_steps(np.zeros((24, 1), np.float32), np.zeros(24))

    def imitates(it):
        """Only imitation minds that the policy is far from the recorded action."""
        it.set_scores([2, -3])
        results = it.update(batch)
        return bool(results.get("policy_loss", results.get("actor_loss")) > 50)

    with trainee(mode, "CQL", bc_iters=4) as it:
        phases = [imitates(it) for _ in range(4)]
        assert phases[0] and not phases[-1], f"It imitated in these updates: {phases}"
        it.algorithm.save(str(tmp_path))
    with trainee(mode, "CQL", bc_iters=4) as it:
        it.algorithm.restore(str(tmp_path))
        assert not imitates(it), "It imitated again"


@needs_torch
def test_discrete_sac_prefers_the_better_action_with_one_critic():
    actions = np.arange(24) % 2
    with trainee("new", "SAC", "discrete", twin_q=False) as it:
        for _ in range(100):
            errors = it.update(last_steps(actions, 1 + actions))["td_error"]
        worse, better = it.scores()
    assert np.max(convert_to_numpy(errors)) < 0.05
    assert better > worse + 1


@needs_torch
@pytest.mark.parametrize("name", ["SAC", "IQL", slow("DQN"), slow("TQC"), slow("CQL")])
def test_an_added_module_learns_as_the_first_one_does(name):
    is_box = Cell("new", name, "choice").box
    actions = np.float32(np.linspace(-0.9, 0.9, 24))[:, None] if is_box else np.arange(24) % 2
    batch = last_steps(actions, np.linspace(-1, 1, 24))
    # Stock Ray builds neither without this setting.
    settings = {"dataset_num_iters_per_learner": 1} if name in ("IQL", "CQL") else {}
    with trainee("new", name, **settings) as it:
        it.learner.add_module(module_id="added", module_spec=RLModuleSpec.from_module(it.network))
        start, learned = copy.deepcopy(it.network.state_dict()), []
        for module_id in ("added", "default_policy"):
            module = it.learner.module[module_id]
            module.load_state_dict(start)
            torch.manual_seed(0)
            for _ in range(5):
                it.learner.update(
                    batch=MultiAgentBatch({module_id: batch.copy()}, 24), timesteps={}
                )
            learned.append(copy.deepcopy(module.state_dict()))
    torch.testing.assert_close(*learned)
