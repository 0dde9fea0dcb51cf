"""Each algorithm's default config, with an environment and data that fit it."""

import copy
import importlib
import pkgutil
import tempfile
import time
from pathlib import Path

from training import built

from scenarios.processes import ROOT

OLD_STACK = {
    "enable_rl_module_and_learner": False,
    "enable_env_runner_and_connector_v2": False,
}
CONTINUOUS = {"SAC", "CQL", "TQC", "IQL"}
OFFLINE = {"BC", "MARWIL", "CQL", "IQL"}


def algorithm_table(package):
    """The table in docs/flavours.md: whether `package` has each algorithm."""
    lines = (ROOT / "docs/flavours.md").read_text().splitlines()
    start = next(i for i, line in enumerate(lines) if line.startswith("| Algorithm |"))
    rows = [
        [cell.strip(" `") for cell in line.strip("|").split("|")]
        for line in lines[start : lines.index("", start)]
    ]
    table = {row[0]: row[rows[0].index(package)] == "yes" for row in rows[2:]}

    from ray.rllib import algorithms

    shipped = {m.name for m in pkgutil.iter_modules(algorithms.__path__) if m.ispkg}
    assert {name.lower() for name in table} == shipped
    return table


def config_for(name, with_data=True):
    """An algorithm's default config, given an environment and, if it needs it, data."""
    module = importlib.import_module(f"ray.rllib.algorithms.{name.lower()}")
    environment = "Pendulum-v1" if name in CONTINUOUS else "CartPole-v1"
    config = getattr(module, f"{name}Config")().environment(environment)
    if name in OFFLINE and with_data:
        config.offline_data(input_=recorded_episodes(environment))
    if config.min_time_s_per_iteration:
        config.reporting(min_time_s_per_iteration=1)
    return config


def random_episodes(environment, count=20):
    """Episodes of a random policy, each as a dict of columns."""
    import gymnasium as gym
    import numpy as np

    env = gym.make(environment)
    columns = ("obs", "actions", "new_obs", "rewards", "terminateds", "truncateds")
    for _ in range(count):
        steps, (observation, _) = [], env.reset()
        while not steps or not any(steps[-1][-2:]):
            action = env.action_space.sample()
            steps.append((observation, action, *env.step(action)[:4]))
            observation = steps[-1][2]
        yield {name: np.array([s[i] for s in steps]) for i, name in enumerate(columns)}


def recorded_episodes(environment):
    """A folder of episodes in the old API stack's format."""
    from ray.rllib.offline import JsonWriter
    from ray.rllib.policy.sample_batch import SampleBatch

    folder = tempfile.mkdtemp(dir=Path.home())
    writer = JsonWriter(folder)
    for number, episode in enumerate(random_episodes(environment)):
        writer.write(SampleBatch(episode, eps_id=[number] * len(episode["obs"])))
    return folder


def weights_move(config):
    import numpy as np
    import tree

    def weights():
        return copy.deepcopy(tree.flatten(algorithm.get_weights()))

    with built(config) as algorithm:
        before = weights()
        deadline = time.monotonic() + 300
        while time.monotonic() < deadline:
            algorithm.train()
            if any(np.any(a != b) for a, b in zip(before, weights(), strict=True)):
                assert all(np.isfinite(array).all() for array in weights())
                return
    raise AssertionError(f"The weights of {type(config).__name__} never moved")
