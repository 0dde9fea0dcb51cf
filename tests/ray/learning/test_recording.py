"""Episodes are recorded with only the flavour installed."""

import msgpack
import pyarrow.parquet
import pytest
from scenarios.known_answers import Cell, config_for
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
