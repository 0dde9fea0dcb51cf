"""Each algorithm of the old API stack, tiny and seeded, in either framework."""

import tempfile
from pathlib import Path

import new_stack
import worlds
from facts import running
from ray.rllib.algorithms.algorithm import Algorithm
from ray.rllib.offline import JsonWriter
from ray.rllib.policy.sample_batch import SampleBatch
from ray.rllib.utils.from_config import from_config
from ray.rllib.utils.replay_buffers import ReplayBuffer

MODEL = {"fcnet_hiddens": [8]}


def make_buffer(algorithm, config):
    settings = config.get("replay_buffer_config")
    return from_config(ReplayBuffer, settings) if settings else None


# Stock Ray's own method raises on this stack, and its users replace it likewise.
Algorithm.make_stock_buffer = Algorithm._create_local_replay_buffer_if_necessary
Algorithm._create_local_replay_buffer_if_necessary = lambda algorithm, config: (
    Algorithm.make_stock_buffer if config.enable_rl_module_and_learner else make_buffer
)(algorithm, config)


def recorded(env_config):
    folder = tempfile.mkdtemp(dir=Path.home())
    writer = JsonWriter(folder)
    for number, columns in enumerate(worlds.recording(env_config)):
        writer.write(SampleBatch(columns, eps_id=[number] * len(columns["obs"])))
    return folder


def config(name, framework, *options, **env_config):
    found = new_stack.base(name, "team" in options, **env_config).framework(framework)
    found.api_stack(enable_rl_module_and_learner=False, enable_env_runner_and_connector_v2=False)
    found.resources(num_gpus=0).reporting(min_train_timesteps_per_iteration=0)
    found.training(model=MODEL | (new_stack.LSTM if "lstm" in options else {}))
    if name not in ("SAC", "CQL"):
        found.training(train_batch_size=32)
    if name == "PPO":
        found.training(minibatch_size=16, num_epochs=2, lr=0.01)
    if name in ("APPO", "IMPALA"):
        found.env_runners(rollout_fragment_length=32)
    if name in ("DQN", "SAC", "CQL"):
        buffer = {"type": "MultiAgentPrioritizedReplayBuffer", "capacity": 100}
        buffer |= {"prioritized_replay_alpha": 0.6, "prioritized_replay_beta": 0.4}
        found.training(replay_buffer_config=buffer | {"prioritized_replay_eps": 1e-6})
        found.training(num_steps_sampled_before_learning_starts=0)
        found.training(n_step=3 if "n-step" in options else 1)
        found.reporting(min_sample_timesteps_per_iteration=9 * (name != "CQL"))
    if name == "DQN":
        found.training(hiddens=[8])
    if name in ("SAC", "CQL"):
        found.training(policy_model_config=MODEL, q_model_config=MODEL)
    if name in ("BC", "MARWIL", "CQL"):
        found.offline_data(input_=recorded(found.env_config))
    if "filter" in options:
        found.env_runners(observation_filter="MeanStdFilter")
    if "remote" in options:
        found.env_runners(num_env_runners=2)
    return found


def train(facts, name, framework, options=(), env_config=None):
    with running(config(name, framework, *options, **(env_config or {}))) as algorithm:
        worlds.take()
        facts.weights("initial-weights", algorithm)
        for i in range(2):
            if name in ("APPO", "IMPALA"):  # Without their learner's thread.
                batch = algorithm.env_runner.sample()
                facts.metrics(f"metrics-{i}", algorithm.env_runner.learn_on_batch(batch))
            else:
                facts.metrics(f"metrics-{i}", algorithm.train())
            if algorithm.config.input_ == "sampler":
                facts.numbers(f"actions-{i}", worlds.actions_of(algorithm))
            facts.weights(f"weights-{i}", algorithm)
