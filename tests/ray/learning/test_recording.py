"""Episodes are recorded, and trained on, with only the flavour installed."""

import math

import msgpack
import pyarrow.parquet
import pytest
from gymnasium.spaces import Discrete
from ray.rllib.algorithms.bc import BCConfig
from scenarios.known_answers import Cell, config_for
from scenarios.solved_tasks import Choice
from training import built

pytestmark = [pytest.mark.environments("torch"), pytest.mark.usefixtures("patient_ray")]


def record(folder, rows_per_file):
    config = config_for(Cell("new", "PPO", "choice")).env_runners(batch_mode="complete_episodes")
    config.offline_data(output=f"local://{folder}", output_max_rows_per_file=rows_per_file)
    with built(config) as algorithm:
        return [e.id_ for _ in range(2) for e in algorithm.env_runner.sample(num_episodes=4)]


@pytest.mark.parametrize("rows_per_file", [2, None])
def test_every_episode_is_recorded_once(rows_per_file, tmp_path):
    sampled = record(tmp_path, rows_per_file)
    rows = pyarrow.parquet.read_table(tmp_path)["item"].to_pylist()
    recorded = [msgpack.unpackb(row)["id_"] for row in rows]
    assert sorted(recorded) == sorted(sampled), "Those are not the recorded episodes"


def test_bc_trains_on_them(tmp_path):
    record(tmp_path, None)
    config = BCConfig().training(train_batch_size_per_learner=4)
    config.environment(observation_space=Choice.observation_space, action_space=Discrete(2))
    config.offline_data(input_=[str(tmp_path)], input_read_episodes=True, input_read_batch_size=8)
    config.offline_data(dataset_num_iters_per_learner=1, map_batches_kwargs={"concurrency": 1})
    with built(config.debugging(seed=0)) as algorithm:
        loss = algorithm.train()["learners"]["default_policy"]["total_loss"]
    assert loss == pytest.approx(math.log(2), abs=0.15)  # It has yet to prefer an action.
