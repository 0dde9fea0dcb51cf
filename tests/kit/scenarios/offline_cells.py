"""The settings and the recordings of BC, MARWIL, CQL and IQL in the known answers."""

import tempfile
from pathlib import Path

import numpy as np
import tree
from ray.rllib.offline import JsonWriter
from ray.rllib.policy.sample_batch import SampleBatch

from scenarios.cells import RATE
from scenarios.replaying_cells import configure_q_learning
from scenarios.solved_tasks import recording

ALGORITHMS = ("BC", "MARWIL", "CQL", "IQL")


def configure(cell, config):
    name = cell.algorithm
    if name == "CQL":
        configure_q_learning(cell, config)
        config.training(num_steps_sampled_before_learning_starts=0)
        config.reporting(min_sample_timesteps_per_iteration=0)
        config.training(bc_iters=0, min_q_weight=0.0 if cell.task == "time-limit" else 0.05)
    elif name == "IQL":
        config.training(actor_lr=RATE, critic_lr=RATE, value_lr=RATE, tau=0.3, beta=10.0)
        config.training(target_network_update_freq=0, expectile=0.9)
        config.experimental(_validate_config=False)  # It inherits MARWIL's limit of 1 on beta.
    else:
        config.training(lr=RATE)
    if name == "MARWIL":
        config.training(moving_average_sqd_adv_norm_start=0.1)
    config.reporting(min_train_timesteps_per_iteration=60 * 12)
    episodes = recording(cell.env, expert=name == "BC")
    folder = tempfile.mkdtemp(dir=Path.home())
    config.offline_data(input_=folder)
    (_for_new_stack if cell.mode == "new" else _for_old_stack)(cell, config, episodes, folder)


def _for_new_stack(cell, config, episodes, folder):
    import pyarrow.parquet

    from scenarios.new_stack_driver import ReadInTheDriver

    rows = [tree.map_structure(lambda x: np.asarray(x).tolist(), s) for e in episodes for s in e]
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows[:60]), f"{folder}/steps.parquet")
    config.offline_data(offline_data_class=ReadInTheDriver, dataset_num_iters_per_learner=1)
    config.training(train_batch_size_per_learner=60)
    env = cell.env
    config.environment(observation_space=env.observation_space, action_space=env.action_space)


def _for_old_stack(cell, config, episodes, folder):
    writer = JsonWriter(folder)
    for episode in episodes:
        writer.write(SampleBatch({key: np.array([s[key] for s in episode]) for key in episode[0]}))
    config.training(train_batch_size=60)
