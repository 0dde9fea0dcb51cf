"""Judges the checkpoints of stock Ray, which copies in place and keeps no journal."""

from __future__ import annotations

import json
import pickletools
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ray import cloudpickle
from ray.air.constants import TRAINING_ITERATION
from ray.train.constants import CHECKPOINT_DIR_NAME

# A part's folder within an RLlib checkpoint, and the files that it needs.
_NEW_STACK_FILES = ("*state.*", "class_and_ctor_args.pkl")
_PARTS = {
    ".": ("algorithm_state.*", "rllib_checkpoint.json"),
    "policies/*/": ("policy_state.*", "rllib_checkpoint.json"),
    "learner_group/**/": _NEW_STACK_FILES,
    "*env_runner/**/": _NEW_STACK_FILES,
    "*_connector/**/": _NEW_STACK_FILES,
}


def index_of(folder: str | Path) -> int:
    match = re.fullmatch(r"checkpoint_(\d+)", Path(folder).name)
    return int(match[1]) if match else -1


def is_whole_algorithm(folder: Path) -> bool:
    """Arrow makes all folders before it copies any file, so a missing file leaves a trace."""
    for pattern, needed in _PARTS.items():
        for part in [folder] if pattern == "." else folder.glob(pattern):
            for name in needed:
                found = list(part.glob(name))
                if not found or not all(map(_reaches_its_end, found)):
                    return False
    return True


def unnamed(
    trial: Any, results: list[dict[str, Any]], is_rllib: bool
) -> Iterator[tuple[Path, dict[str, Any]]]:
    """The checkpoints that are newer than the state and known to be whole, with their results."""
    known_index = trial.storage.current_checkpoint_index
    known = trial.latest_checkpoint_result
    known_iteration = known.metrics.get(TRAINING_ITERATION, 0) if known else 0
    by_iteration = {row.get(TRAINING_ITERATION, 0): row for row in results}
    by_name = {row.get(CHECKPOINT_DIR_NAME): row for row in results}
    last = results[-1] if results else trial.last_result
    last_iteration = last.get(TRAINING_ITERATION, 0)
    folders = {index_of(path): path for path in Path(trial.path).glob("checkpoint_*/")}

    for index in sorted(index for index in folders if index > known_index):
        folder = folders[index]
        if folder.name in by_name:
            # A function reports a checkpoint after it has been copied.
            yield folder, by_name[folder.name]
            continue
        steps = index - known_index
        if frequency := trial.checkpoint_freq:
            iteration = (known_iteration // frequency + steps) * frequency
        else:
            iteration = max(known_iteration + steps, last_iteration)
        if is_rllib:
            if not is_whole_algorithm(folder):
                continue
            if (state := folder / "algorithm_state.pkl").exists():
                iteration = cloudpickle.loads(state.read_bytes()).get(TRAINING_ITERATION, iteration)
        else:
            # Only after a whole copy does Tune train on, save again, or evict the one before.
            trained_on = frequency and last_iteration > iteration
            evicted = index > 0 and index - 1 not in folders
            if not (trained_on or evicted or index < max(folders)):
                continue
        times = {key: last[key] for key in ["time_total_s"] if key in last}
        yield folder, by_iteration.get(iteration, {**times, TRAINING_ITERATION: iteration})


def _reaches_its_end(path: Path) -> bool:
    try:
        if path.suffix == ".json":
            json.loads(path.read_bytes())
        elif path.suffix == ".pkl":
            with path.open("rb") as file:
                for _ in pickletools.genops(file):
                    pass
    except ValueError:
        return False
    return path.stat().st_size > 0
