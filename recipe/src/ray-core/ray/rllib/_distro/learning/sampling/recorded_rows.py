"""Writes the rows of a recording that wait in an env runner. They stay there if that fails."""

from __future__ import annotations

import traceback
from pathlib import Path
from typing import Any

import ray


def write_full_files(runner: Any) -> None:
    """For a `ray.rllib.offline.offline_env_runner.OfflineSingleAgentEnvRunner`."""
    waiting = len(runner._samples)
    _write(runner, waiting - waiting % (runner.output_max_rows_per_file or 1))


def write_the_rest(runner: Any) -> None:
    """For an env runner of any kind. A second call writes nothing."""
    if getattr(runner, "write_remaining_data", False) and runner._samples:
        runner._sample_counter += 1
        _write(runner, len(runner._samples))
    writer: Any = getattr(runner, "output_writer", None)
    if getattr(writer, "cur_file", None):  # A JsonWriter's file reaches a URI when it is closed.
        file, writer.cur_file = writer.cur_file, None
        file.close()
    if hasattr(writer, "max_num_samples_per_file") and writer.samples:
        _write_dataset(writer)


def _write(runner: Any, count: int) -> None:
    if not count:
        return
    rows, size = runner._samples[:count], runner.output_max_rows_per_file or count
    first, *others = (ray.data.from_items(rows[i : i + size]) for i in range(0, count, size))
    folder = runner.worker_path + f"-{runner._sample_counter}".zfill(6)
    path = Path(runner.output_path, runner.subdir_path, folder).as_posix()
    write = getattr(first.union(*others) if others else first, runner.output_write_method)
    write(path, **runner.output_write_method_kwargs)
    del runner._samples[:count]


def _write_dataset(writer: Any) -> None:
    """As `ray.rllib.offline.dataset_writer.DatasetWriter.write` does with a full file."""
    if writer.format not in ("json", "parquet"):
        raise ValueError(f"The format of a recording is json or parquet, not {writer.format!r}.")
    rows = ray.data.from_items(writer.samples).repartition(num_blocks=1, shuffle=False)
    getattr(rows, f"write_{writer.format}")(writer.path, try_create_dir=True)
    writer.samples = []


def is_failed_write(runner: Any, error: BaseException) -> bool:
    """Whether it came from here, or from the old API stack's writer, which may be a user's."""
    writer = getattr(runner, "output_writer", None)
    return any(
        frame.f_code is _write.__code__ or (writer and frame.f_locals.get("self") is writer)
        for frame, _ in traceback.walk_tb(error.__traceback__)
    )
