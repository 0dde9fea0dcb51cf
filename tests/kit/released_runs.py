"""Tiny runs whose checkpoints, in tests/data/, commit 0403953 wrote.

To write that archive, run this file under recipe/tests/isolated.py with the Python of an
environment that holds ray-rllib-tf from commit 0403953.
"""

import json
import os
import sys
import tarfile
import tempfile
from collections import OrderedDict
from pathlib import Path

import gymnasium as gym
import numpy as np
import tree
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary
from ray.rllib.algorithms.dqn import DQNConfig
from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.algorithms.sac import SACConfig
from ray.rllib.policy.sample_batch import SampleBatch
from training import built

ARCHIVE = Path(__file__).parents[1] / "data/checkpoints/tf-0403953.tar.xz"
SPACES = {
    "unsorted": Dict(q=Box(2, 3, (2,)), goal=Box(-9, -8, (2,))),
    "ordered": Dict(q=Box(2, 3, (2,)), goal=Box(-9, -8, (3,))),
    "grids": Dict(wrist=Box(0, 1, (2, 2)), arm=Box(-1, 0, (2, 2))),
    "wide": Box(-1, 1, (128,)),
    "switches": MultiBinary(5),
}
FILTER = {"observation_filter": "MeanStdFilter"}
LSTM = {"model": {"use_lstm": True, "lstm_cell_size": 2, "max_seq_len": 4}}
RUNS = {
    "ppo-unsorted-filter": (PPOConfig, "tf2", "unsorted", FILTER),
    "ppo-ordered-lstm": (PPOConfig, "tf2", "ordered", LSTM),
    "ppo-graph-grids": (PPOConfig, "tf", "grids", {}),
    "ppo-graph-switches-filter": (PPOConfig, "tf", "switches", FILTER),
    "dqn-wide": (DQNConfig, "tf2", "wide", {}),
    "dqn-graph-unsorted": (DQNConfig, "tf", "unsorted", {}),
    "sac-unsorted": (SACConfig, "tf2", "unsorted", {}),
}


class Sensor(gym.Env):
    def __init__(self, config):
        self.name = config["space"]
        self.observation_space = SPACES[self.name]
        self.action_space = Box(2, 5, (1,)) if config["continuous"] else Discrete(3)
        self.random = np.random.RandomState(0)

    def draw(self, space):
        if isinstance(space, Dict):
            parts = {key: self.draw(part) for key, part in space.items()}
            return OrderedDict(parts) if self.name == "ordered" else parts
        if isinstance(space, MultiBinary):
            return np.int8(self.random.randint(2, size=space.n))
        return np.float32(self.random.uniform(space.low, space.high))

    def reset(self, *, seed=None, options=None):
        self.time = 0
        return self.draw(self.observation_space), {}

    def step(self, action):
        self.time += 1
        return self.draw(self.observation_space), float(np.sum(action)), self.time == 8, False, {}


def config(name):
    kind, mode, space, settings = RUNS[name]
    tiny = {"fcnet_hiddens": [3]}
    found = kind().framework(mode).update_from_dict(settings).env_runners(num_env_runners=0)
    found.environment(Sensor, env_config={"space": space, "continuous": kind is not DQNConfig})
    found.training(model=tiny, train_batch_size=16).debugging(seed=0)
    found.reporting(min_time_s_per_iteration=0, min_sample_timesteps_per_iteration=16)
    if kind is PPOConfig:
        return found.training(minibatch_size=16, num_epochs=2, lr=0.01)
    found.training(num_steps_sampled_before_learning_starts=0)
    if kind is DQNConfig:
        return found.training(hiddens=[3])
    return found.training(policy_model_config=tiny, q_model_config=tiny)


def answers(algorithm):
    """The action for each of a few observations, and what it was chosen from."""
    sensor, rows = Sensor(algorithm.config.env_config), []
    state = algorithm.get_policy().get_initial_state()
    for _ in range(4):
        action, state, extra = algorithm.compute_single_action(
            sensor.reset()[0], state, explore=False, full_fetch=True
        )
        rows.append([*np.ravel(action), *extra["action_dist_inputs"]])
    return np.array(rows)


def weights_after_update(algorithm, columns):
    policy = algorithm.get_policy()
    policy.learn_on_batch(SampleBatch({name: np.array(columns[name]) for name in columns}))
    weights = policy.get_weights()
    weights = list(weights.values()) if isinstance(weights, dict) else weights
    return np.concatenate([np.ravel(array) for array in tree.flatten(weights)])


def write(name, folder):
    with built(config(name)) as algorithm:
        algorithm.train()
        columns = dict(algorithm.env_runner.sample()["default_policy"])
        columns.pop("infos", None)
        algorithm.save(str(folder))
        np.savez(folder / "batch.npz", **columns)
        expected = {"answers": answers(algorithm)}
        np.savez(
            folder / "expected.npz", **expected, updated=weights_after_update(algorithm, columns)
        )

    # Leave no path of the writing machine. Pickled code names its file, and a length.
    description = json.loads((folder / "rllib_checkpoint.json").read_text())
    description["state_file"] = "algorithm_state.pkl"
    (folder / "rllib_checkpoint.json").write_text(json.dumps(description))
    prefix = os.fsencode(sys.prefix)
    for file in folder.rglob("*.pkl"):
        file.write_bytes(file.read_bytes().replace(prefix, b"prefix".ljust(len(prefix), b"_")))


if __name__ == "__main__":
    import released_runs  # So that the checkpoints name Sensor, rather than hold its code.

    with tempfile.TemporaryDirectory() as scratch, tarfile.open(ARCHIVE, "w:xz") as archive:
        for run in RUNS:
            released_runs.write(run, Path(scratch, run))
            archive.add(Path(scratch, run), run)
