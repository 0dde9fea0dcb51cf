"""Keeps one row for each iteration in result.json and progress.csv when a trial resumes."""

from __future__ import annotations

import csv
import io
import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ray.air.constants import EXPR_PROGRESS_FILE, EXPR_RESULT_FILE, TRAINING_ITERATION

_LOGS = (EXPR_RESULT_FILE, EXPR_PROGRESS_FILE)


def not_yet_stored(trial: Any) -> dict[str, tuple[int, bytes]]:
    rows = {}
    for name in _LOGS:
        staged, stored = Path(trial.local_path, name), Path(trial.path, name)
        if staged.exists():
            length = stored.stat().st_size if stored.exists() else 0
            with staged.open("rb") as file:
                file.seek(length)
                rows[name] = length, file.read()
    return rows


def read(trial: Any, journaled: dict[str, tuple[int, bytes]]) -> dict[str, bytes]:
    """Each log in whole lines: what storage holds, and what never got there."""
    logs = {}
    for name in _LOGS:
        stored = Path(trial.path, name)
        log = stored.read_bytes() if stored.exists() else b""
        length, rows = journaled.get(name, (0, b""))
        if len(log) == length:
            log += rows
        logs[name] = _whole_lines(log)
    return logs


def add_what_stayed_staged(trial: Any, logs: dict[str, bytes]) -> None:
    """Stock Ray keeps no journal, but until a reboot its last session's staging folder is there."""
    staging = Path(trial.local_path)
    session = staging.parents[4]
    for other in sorted(session.parent.glob("session_2*"), reverse=True):
        for name in _LOGS:
            staged = other / staging.relative_to(session) / name
            if os.access(staged, os.R_OK) and (log := staged.read_bytes()).startswith(logs[name]):
                logs[name] = _whole_lines(log)


def results(logs: dict[str, bytes]) -> list[dict[str, Any]]:
    return [_result(line) for line in logs[EXPR_RESULT_FILE].splitlines()]


def drop_rows_after(iteration: float, logs: dict[str, bytes]) -> None:
    """The trial is about to report these iterations again."""
    for name, last_first in zip(_LOGS, (_json_rows, _csv_rows), strict=True):
        end = len(logs[name])
        for start, reported in last_first(logs[name]):
            if not isinstance(reported, int | float) or reported <= iteration:
                break
            end = start
        logs[name] = logs[name][:end]


def stage(trial: Any, logs: dict[str, bytes]) -> None:
    for name, log in logs.items():
        staged = Path(trial.local_path, name)
        if log or staged.exists() or Path(trial.path, name).exists():
            staged.write_bytes(log)


def _whole_lines(log: bytes) -> bytes:
    return log[: log.rfind(b"\n") + 1]


def _result(line: bytes) -> dict[str, Any]:
    try:
        return dict(json.loads(line))
    except ValueError:  # Stock Ray goes on writing after half a line.
        return {}


def _json_rows(log: bytes) -> Iterator[tuple[int, Any]]:
    start = len(log)
    for line in reversed(log.splitlines(keepends=True)):
        start -= len(line)
        yield start, _result(line).get(TRAINING_ITERATION)


def _csv_rows(log: bytes) -> Iterator[tuple[int, Any]]:
    # One character for each byte, so that positions carry over.
    text = io.StringIO(log.decode("latin-1"), newline="")
    # A cell can hold a list of any length.
    limit = csv.field_size_limit(len(log) + 1)
    try:
        reader = csv.reader(text)
        header, rows, start = next(reader, []), [], text.tell()
        for cells in reader:
            cell = dict(zip(header, cells, strict=False)).get(TRAINING_ITERATION, "")
            rows.append((start, int(cell) if cell.isdecimal() else None))
            start = text.tell()
    finally:
        csv.field_size_limit(limit)
    return reversed(rows)
