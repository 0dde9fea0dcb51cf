"""A training function runs on two workers, and its checkpoint is kept."""

import tempfile
from pathlib import Path

from ray import train
from ray.train.v2.api.data_parallel_trainer import DataParallelTrainer
from training import start_ray


def work():
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, f"rank{train.get_context().get_world_rank()}").touch()
        train.report({"loss": 0.5}, train.Checkpoint.from_directory(folder))


def test_two_workers_and_a_checkpoint():
    start_ray(cpus=2)
    result = DataParallelTrainer(work, scaling_config=train.ScalingConfig(num_workers=2)).fit()
    assert result.metrics["loss"] == 0.5
    assert {file.name for file in Path(result.checkpoint.path).iterdir()} == {"rank0", "rank1"}
