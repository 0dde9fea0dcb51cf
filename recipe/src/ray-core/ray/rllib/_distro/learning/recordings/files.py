"""Loads the tables of a recording for the new API stack."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import pyarrow
import pyarrow.parquet

Table = dict[str, list[Any]]


def _paths(config: Any) -> list[str]:
    given = [config.input_] if isinstance(config.input_, str) else config.input_
    return [str(path).removeprefix("local://") for path in given]


def need_ray_data(config: Any) -> bool:
    """Local Parquet files need no cluster. A folder named `a=b` stands for a column."""
    return bool(
        config.input_read_method != "read_parquet"
        or config.input_read_method_kwargs
        or config.input_filesystem
        or any("://" in path for path in _paths(config))
        or any("=" in part for path in _paths(config) for part in _folders_below(Path(path)))
    )


def _folders_below(path: Path) -> list[str]:
    return [inner.name for inner in path.expanduser().rglob("*") if inner.is_dir()]


def read_local(config: Any) -> list[Table]:
    from ray.data.block import BlockAccessor  # It also teaches Arrow the types of Ray Data.

    batches = []
    for path in (Path(name).expanduser() for name in _paths(config)):
        found = [path] if path.is_file() else sorted(path.rglob("*.parquet"))
        if not found:
            raise FileNotFoundError(
                f"There is no .parquet file at {path}. Give `offline_data(input_=...)` such a "
                "file, or a folder with some. For another format, also give `input_read_method`."
            )
        for file in found:
            try:
                table = pyarrow.parquet.ParquetFile(file).read()
            except pyarrow.ArrowInvalid as error:
                raise ValueError(f"{file} is not a whole Parquet file: {error}") from None
            batches.append(BlockAccessor.for_block(table).to_numpy())
    return _by_columns(batches)


def read_dataset(dataset: Any) -> list[Table]:
    dataset.context.execution_options.preserve_order = True
    return _by_columns(dataset.iter_batches(batch_size=None))


def _by_columns(batches: Any) -> list[Table]:
    """An episode may go on in the next file. Files with other columns come from elsewhere."""
    tables: dict[frozenset[str], Table] = {}
    for batch in batches:
        table = tables.setdefault(frozenset(batch), {name: [] for name in batch})
        for name, column in batch.items():
            table[name].extend(column)
    return [table for table in tables.values() if any(table.values())]
