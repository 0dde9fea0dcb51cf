"""A reward or observation that is not finite raises, unless the user's own code deals with it."""

import json

import numpy as np
import pytest
import rllib_evaluate
import tree
from ray.rllib._distro import flavour
from ray.rllib.connectors.connector import AgentConnector, ConnectorContext
from ray.rllib.connectors.connector_v2 import ConnectorV2
from ray.rllib.connectors.env_to_module import FlattenObservations, MeanStdFilter
from scenarios.faulty_envs import MODES, Faulty, config_for, sampled
from training import built, raises

pytestmark = [pytest.mark.environments("torch", "tf"), pytest.mark.usefixtures("patient_ray")]

TORCH = flavour.selected() == "torch"
only_torch = pytest.mark.skipif(not TORCH, reason="TensorFlow has no new API stack")
slow = pytest.mark.slow


def with_filter(config, *first, team=False):
    if not config.enable_rl_module_and_learner:
        return config.env_runners(observation_filter="MeanStdFilter")
    return config.env_runners(
        env_to_module_connector=lambda *_: [*(f() for f in first), MeanStdFilter(multi_agent=team)]
    )


def assert_sound(state):
    arrays = [np.asarray(leaf) for leaf in tree.flatten(state)]
    numbers = [array for array in arrays if array.dtype.kind == "f"]
    assert numbers and all(np.isfinite(array).all() for array in numbers)


def statistics(algorithm):
    if algorithm.config.enable_rl_module_and_learner:
        filters = algorithm.env_runner._env_to_module[MeanStdFilter][0]._filters.values()
    else:
        filters = algorithm.env_runner.filters.values()
    return [(s.mean, s.std) for f in filters for s in tree.flatten(f.running_stats)]


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(
    ("name", "team", "fault", "value", "message"),
    [
        ("PPO", False, "reward", np.nan, r"at step 5 .* reward = nan"),
        ("PPO", True, "observation", np.inf, r"agent 'right' at step 5 .* observation\[1\] = inf"),
        ("PPO", False, "reset", 1e39, r"at step 0 .* = 1e\+39, which overflows float32"),
        pytest.param("PPO", True, "reward", -np.inf, "agent 'right'.* reward = -inf", marks=slow),
        pytest.param("PPO", True, "reset", np.nan, "agent 'right' at step 0", marks=slow),
        pytest.param("DQN", False, "reward", 1e39, "overflows", marks=slow),
        pytest.param("SAC", False, "observation", -np.inf, r"\[1\] = -inf", marks=slow),
        pytest.param("APPO", False, "reward", np.nan, "reward = nan", marks=slow),
    ],
)
def test_a_bad_value_is_named_and_harms_nothing(mode, name, team, fault, value, message):
    config = config_for(mode, name, team=team, fault=fault, value=value, at=25, box=name == "SAC")
    with built(with_filter(config, team=team)) as algorithm:
        with pytest.raises(ValueError, match=message):
            for _ in range(4):
                algorithm.train()
        assert_sound([algorithm.get_weights(), statistics(algorithm)])


def flattening(config):
    if config.enable_rl_module_and_learner:
        config.env_runners(env_to_module_connector=lambda *_: FlattenObservations())
    return config


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(
    ("env_config", "message"),
    [
        ({"fault": "observation", "value": np.nan}, r"observation\['arm'\]\[1\]\[1\] = nan"),
        ({"mask": -np.inf}, r"observation\['mask'\]\[1\] = -inf"),  # RLlib's network reads no mask.
    ],
)
def test_the_key_is_named(mode, env_config, message):
    with (
        built(flattening(config_for(mode, nested=True, **env_config))) as algorithm,
        pytest.raises(ValueError, match=message),
    ):
        algorithm.train()


@pytest.mark.parametrize(
    ("mode", "name"),
    [
        pytest.param(mode, name, marks=[] if (mode, name) == ("new", "PPO") else slow)
        for mode in MODES
        for name in ("PPO", "IMPALA")
    ],
)
def test_no_restart_swallows_it(mode, name):
    config = config_for(mode, name, runners=1, fault="reward", value=np.nan, at=25)
    with built(config) as algorithm:
        with pytest.raises(ValueError, match="reward = nan"):
            for _ in range(4):
                algorithm.train()
        assert_sound(algorithm.get_weights())


class CleanObservations(ConnectorV2):
    def __call__(self, *, batch, episodes, **_):
        for episode in episodes:
            seen = np.nan_to_num(episode.get_observations(-1), nan=np.nan, posinf=9)
            episode.set_observations(new_data=seen, at_indices=-1)
        return batch


class CleanRewards(ConnectorV2):
    def __call__(self, *, batch, episodes, **_):
        for episode in episodes:
            episode.rewards.data = np.clip(episode.rewards.data, -1, 1)
        return batch


@only_torch
def test_a_users_connector_may_clean_before_a_filter_and_not_after():
    config = config_for("new", fault="observation", value=np.inf, at=3)
    with built(with_filter(config.copy(), CleanObservations)) as algorithm:
        assert sampled(algorithm.train()) == 20
        assert_sound([algorithm.get_weights(), statistics(algorithm)])
    config.env_runners(env_to_module_connector=lambda *_: [MeanStdFilter(), CleanObservations()])
    with built(config) as algorithm, pytest.raises(ValueError, match=r"\[1\] = inf"):
        algorithm.train()


@only_torch
def test_what_a_users_connector_leaves_is_refused():
    config = config_for("new", fault="observation", value=np.nan, at=3)
    config.env_runners(env_to_module_connector=lambda *_: CleanObservations())
    with built(config) as algorithm, pytest.raises(ValueError, match=r"step 3 .*\[1\] = nan"):
        algorithm.train()


@only_torch
def test_a_learners_connector_may_clean_a_reward():
    def config(value):
        config = config_for("new", fault="reward", value=value, at=3)
        return config.training(learner_connector=lambda *_: CleanRewards())

    with built(config(-np.inf)) as algorithm:
        algorithm.train()
        assert_sound(algorithm.get_weights())
    with built(config(np.nan)) as algorithm:
        with pytest.raises(ValueError, match=r"train batch .* rewards\[2\] = nan"):
            algorithm.train()
        assert_sound(algorithm.get_weights())


class CleanOnOldStack(AgentConnector):
    def transform(self, item):
        item.data["new_obs"] = np.nan_to_num(item.data["new_obs"], posinf=9)
        return item


@pytest.mark.parametrize("fault", ["reward", "observation"])
def test_the_old_stack_may_clean_too(fault):
    config = config_for(MODES[-1], fault=fault, value=np.inf, at=3).environment(clip_rewards=1.0)
    with built(with_filter(config)) as algorithm:
        policy = algorithm.get_policy()
        policy.agent_connectors.prepend(CleanOnOldStack(ConnectorContext.from_policy(policy)))
        assert sampled(algorithm.train()) == 20
        assert_sound([algorithm.get_weights(), statistics(algorithm)])


def with_masking_network(config):
    """It reads the last three inputs, which are the mask, only to rule out actions."""
    import torch
    from ray.rllib.core.rl_module.apis import ValueFunctionAPI
    from ray.rllib.core.rl_module.rl_module import RLModuleSpec
    from ray.rllib.core.rl_module.torch import TorchRLModule
    from ray.rllib.models.torch.torch_modelv2 import TorchModelV2

    def outputs(layer, flat):
        result = layer(flat[:, :-3].float())
        return result[:, :3] + flat[:, -3:].clamp(min=-1e9), result[:, 3]

    class Module(TorchRLModule, ValueFunctionAPI):
        def setup(self):
            self.layer = torch.nn.Linear(5, 4)

        def _forward(self, batch, **_):
            return {"action_dist_inputs": outputs(self.layer, batch["obs"])[0]}

        def compute_values(self, batch, embeddings=None):
            return outputs(self.layer, batch["obs"])[1]

    class Model(TorchModelV2, torch.nn.Module):
        def __init__(self, *arguments):
            TorchModelV2.__init__(self, *arguments)
            torch.nn.Module.__init__(self)
            self.layer = torch.nn.Linear(5, 4)

        def forward(self, inputs, state, _):
            logits, self.values = outputs(self.layer, inputs["obs_flat"])
            return logits, state

        def value_function(self):
            return self.values

    if config.enable_rl_module_and_learner:
        return flattening(config).rl_module(rl_module_spec=RLModuleSpec(Module))
    return config.training(model={"custom_model": Model})


@only_torch
@pytest.mark.parametrize("mode", MODES)
def test_a_users_network_may_read_a_mask_and_no_other_infinity(mode, tmp_path):
    env_config = {"nested": True, "mask": -np.inf, "fault": "observation", "value": -np.inf}
    with built(with_masking_network(config_for(mode, at=25, **env_config))) as algorithm:
        assert sampled(algorithm.train()) == 20
        algorithm.save(str(tmp_path))
        with pytest.raises(ValueError, match=r"observation\['arm'\]\[1\]\[1\] = -inf"):
            algorithm.train()
        assert_sound(algorithm.get_weights())
    assert rllib_evaluate.load(tmp_path).act(Faulty(env_config).reset()[0]) in (0, 2)


def test_an_actor_refuses_and_can_go_on(tmp_path):
    with built(with_filter(config_for(MODES[0], box=True))) as algorithm:
        algorithm.train()
        algorithm.save(str(tmp_path))
    actor = rllib_evaluate.load(tmp_path)
    expected = actor.act([0, 1, 0])
    with pytest.raises(rllib_evaluate.PolicyError, match=r"observation\[1\] = inf"):
        actor.act([0, np.inf, 0])
    assert actor.act([0, 1, 0]) == expected
    with pytest.raises(rllib_evaluate.PolicyError, match="reward = nan"):
        actor.act([0, 1, 0], np.nan)


@pytest.mark.parametrize("mode", [MODES[-1], *[pytest.param("new", marks=slow)] * TORCH])
def test_recorded_data_is_checked(mode, tmp_path):
    seen = [[0.0, np.inf if step == 7 else 0.0, 1.0] for step in range(20)]
    ends = [step % 5 == 4 for step in range(20)]
    columns = {"obs": seen, "new_obs": seen, "actions": [0] * 20, "rewards": [1.0] * 20}
    columns |= {"terminateds": ends, "truncateds": [False] * 20, "eps_id": [0] * 20}
    config, env = config_for(mode, "BC"), Faulty({})
    config.environment(None, observation_space=env.observation_space, action_space=env.action_space)
    if mode == "new":
        import pyarrow.parquet

        pyarrow.parquet.write_table(pyarrow.table(columns), path := tmp_path / "rows.parquet")
        config.training(train_batch_size_per_learner=20)
    else:
        columns["eps_id"] = [step // 5 for step in range(20)]
        (path := tmp_path / "rows.json").write_text(json.dumps({"type": "SampleBatch", **columns}))
    with built(config.offline_data(input_=[str(path)])) as algorithm:
        with raises(r"not finite: observations\[\d+, 1\] = inf"):
            algorithm.train()
        assert_sound(algorithm.get_weights())
