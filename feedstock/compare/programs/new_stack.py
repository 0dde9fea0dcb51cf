"""Each algorithm of the new API stack, tiny and seeded."""

import contextlib
import importlib

import numpy as np
import worlds
from facts import running
from ray.rllib.connectors.connector_v2 import ConnectorV2
from ray.rllib.core.learner.learner import Learner
from ray.rllib.env.single_agent_episode import SingleAgentEpisode
from ray.rllib.offline.offline_data import OfflineData

MODEL = {"fcnet_hiddens": [8], "head_fcnet_hiddens": [8], "fusionnet_hiddens": [8]}
LSTM = {"use_lstm": True, "lstm_cell_size": 4, "max_seq_len": 4}
CONTINUOUS = ("SAC", "TQC", "CQL", "IQL")
# A program sets stock Ray's values, so that its results can be equal. A checkpoint does not.
keep_own_defaults = False


def base(name, team=False, **env_config):
    module = importlib.import_module(f"ray.rllib.algorithms.{name.lower()}")
    config = getattr(module, f"{name}Config")()
    if not keep_own_defaults:
        with contextlib.suppress(ImportError):  # The other sides have no corrected defaults.
            from ray.rllib._distro.settings.defaults import as_in_stock_ray

            as_in_stock_ray(config)
    env_config = {**(worlds.TORQUES if name in CONTINUOUS else {}), **env_config}
    config.environment(worlds.Team if team else worlds.Slope, env_config=env_config)
    config.environment(disable_env_checking=True)  # That check takes an unseeded action.
    if team:
        config.multi_agent(policies=["p0", "p1"], policy_mapping_fn=worlds.own_policy)
    config.env_runners(num_env_runners=0, num_cpus_per_env_runner=0, sample_timeout_s=600)
    config.reporting(min_time_s_per_iteration=0, min_sample_timesteps_per_iteration=0)
    return config.debugging(seed=5, log_sys_usage=False)


class RawAdvantages(ConnectorV2):
    """Steps around PPO's declared difference, so that all the rest of it must agree."""

    def __call__(self, *, rl_module, batch, **_):
        for name, columns in batch.items():
            if "value_targets" in columns:
                values = rl_module[name].compute_values(columns).detach()
                columns["advantages"] = columns["value_targets"] - values
        return batch


def with_raw_advantages(*, algorithm, **_):
    algorithm.learner_group.foreach_learner(
        lambda it: it._learner_connector.append(RawAdvantages())
    )


def config(name, *options, **env_config):
    env_config |= worlds.TORQUES if "torques" in options else {}
    found = base(name, "team" in options, **env_config)
    if name == "DreamerV3":
        found.training(model_size="nano", batch_size_B=2, batch_length_T=8, horizon_H=2)
        return found.env_runners(rollout_fragment_length=16).training(training_ratio=16)
    model = MODEL | ({"vf_share_layers": True} if "one encoder" in options else {})
    found.rl_module(model_config=model | (LSTM if "lstm" in options else {}))
    found.learners(num_learners=0).training(train_batch_size_per_learner=16)
    if name == "PPO":
        found.training(train_batch_size_per_learner=64, minibatch_size=32, num_epochs=2, lr=0.01)
        if "as it is" not in options:
            found.callbacks(on_algorithm_init=with_raw_advantages)
    if name in ("DQN", "SAC", "TQC"):
        found.training(num_steps_sampled_before_learning_starts=10)
        found.reporting(min_sample_timesteps_per_iteration=40)
        buffer = {**found.replay_buffer_config, "capacity": 50}
        if "uniform" in options:
            buffer["type"] = "EpisodeReplayBuffer"
        if "team" in options:
            buffer["type"] = f"MultiAgent{buffer['type']}"
        found.training(replay_buffer_config=buffer, n_step=3 if "n-step" in options else 1)
    if name == "DQN":
        found.training(target_network_update_freq=10, epsilon=0.3)
    if "shared" in options:
        found.multi_agent(policies=["p0"], policy_mapping_fn=lambda *_, **__: "p0")
    if "envs" in options:
        found.env_runners(num_envs_per_env_runner=3)
    if "remote" in options:
        found.env_runners(num_env_runners=2)
    return found


def note_training(facts, algorithm, iterations=2):
    worlds.take()
    facts.weights("initial-weights", algorithm)
    for i in range(iterations):
        facts.metrics(f"metrics-{i}", algorithm.train())
        facts.numbers(f"actions-{i}", worlds.actions_of(algorithm))
        facts.weights(f"weights-{i}", algorithm)


def train(facts, name, options=(), env_config=None):
    with running(config(name, *options, **(env_config or {}))) as algorithm:
        note_training(facts, algorithm, iterations=1 if "as it is" in options else 2)


def train_in_step(facts, name, how, env_config=None):
    """APPO and IMPALA, without the thread that makes their order of events a matter of chance."""
    found = config(name, **(env_config or {})).env_runners(rollout_fragment_length=8)
    with running(found) as algorithm:
        facts.weights("initial-weights", algorithm)
        worlds.take()
        for i in range(2):
            episodes = algorithm.env_runner.sample(**how)
            facts.numbers(f"actions-{i}", worlds.take())
            learner = algorithm.learner_group._learner
            facts.metrics(f"metrics-{i}", Learner.update(learner, episodes=episodes))
            facts.weights(f"weights-{i}", algorithm)


class NoReader(OfflineData):
    """Ray Data delivers in no fixed order. The program hands the episodes over itself."""

    def __init__(self, config):
        self.config = config


def train_offline(facts, name, env_config=None):
    found = config(name, **(env_config or {}))
    env = worlds.Slope(found.env_config)
    found.environment(observation_space=env.observation_space, action_space=env.action_space)
    found.offline_data(input_="none", offline_data_class=NoReader, dataset_num_iters_per_learner=2)
    with running(found.training(lr=None) if name == "CQL" else found) as algorithm:
        facts.weights("initial-weights", algorithm)
        for i in range(2):
            episodes = [
                SingleAgentEpisode(
                    observations=list(np.concatenate([steps["obs"], steps["new_obs"][-1:]])),
                    actions=list(steps["actions"]),
                    rewards=list(steps["rewards"]),
                    terminated=True,
                    len_lookback_buffer=0,
                ).to_numpy()
                for steps in worlds.recording(found.env_config)
            ]
            (result,) = algorithm.learner_group.update(episodes=episodes)
            facts.metrics(f"metrics-{i}", result)
            facts.weights(f"weights-{i}", algorithm)
