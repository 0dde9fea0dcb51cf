"""The settings and the recordings of BC, MARWIL, CQL and IQL in the known answers.

A user has made the recording, unless the cell has the option "by-rllib".
"""

import tempfile
from pathlib import Path

import demonstrations
import numpy as np
import tree
from training import built

from scenarios.cells import RATE
from scenarios.default_configs import OLD_STACK
from scenarios.replaying_cells import configure_q_learning
from scenarios.solved_tasks import TASKS, recording

ALGORITHMS = ("BC", "MARWIL", "CQL", "IQL")


def configure(cell, config):
    name = cell.algorithm
    if name == "CQL":
        configure_q_learning(cell, config)
        # It would imitate for more updates than the run has, and lower its values on purpose.
        # It also prefers frequent actions on purpose, as the bounds are in a clipped recording.
        is_exact = cell.task == "time-limit" or "by-rllib" in cell.options
        config.training(bc_iters=0, min_q_weight=0.0 if is_exact else 0.05)
    elif name == "IQL":
        config.training(actor_lr=RATE, critic_lr=RATE, value_lr=RATE)
    else:
        config.training(lr=RATE)
    config.reporting(min_train_timesteps_per_iteration=60 * 12)
    folder = tempfile.mkdtemp(dir=Path.home())
    (_record_with_rllib if "by-rllib" in cell.options else _record_by_hand)(cell, folder)
    config.offline_data(input_=folder)
    if cell.mode == "new":
        env = cell.env
        config.environment(observation_space=env.observation_space, action_space=env.action_space)
        config.training(train_batch_size_per_learner=60)
    else:
        config.training(train_batch_size=60)


def _record_by_hand(cell, folder):
    episodes = recording(cell.env, expert=cell.algorithm == "BC")
    rows = [tree.map_structure(lambda x: np.asarray(x).tolist(), s) for e in episodes for s in e]
    columns = {name: [row[name] for row in rows] for name in rows[0]}
    demonstrations.write(cell.mode, folder, columns, steps_in_a_line=30)


def _record_with_rllib(cell, folder):
    """An untrained policy explores, and so gives BC nothing to imitate."""
    from ray.rllib.algorithms.ppo import PPOConfig

    config = PPOConfig().environment(TASKS[cell.task], env_config=cell.env_config).debugging(seed=0)
    config.env_runners(num_env_runners=0, batch_mode="complete_episodes").offline_data(
        output=folder
    )
    if cell.mode != "new":
        config.framework(cell.mode).api_stack(**OLD_STACK).resources(num_gpus=0)
    with built(config.training(train_batch_size=30, minibatch_size=30)) as algorithm:
        for _ in range(8):
            algorithm.env_runner.sample()
