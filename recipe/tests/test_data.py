"""A dataset is transformed, written as Parquet and read back."""

import tempfile

import ray
from training import start_ray


def test_parquet_round_trip():
    start_ray(cpus=2)
    with tempfile.TemporaryDirectory() as folder:
        ray.data.range(100).map(lambda row: {"square": row["id"] ** 2}).write_parquet(folder)
        frame = ray.data.read_parquet(folder).to_pandas()
    assert sorted(frame["square"]) == [n * n for n in range(100)]
