"""Turns an RLlib checkpoint into one ONNX file that takes observations and gives actions."""

from __future__ import annotations

import os
from collections.abc import Iterable

from .errors import ExportError
from .report import Report

__all__ = ["ExportError", "Report", "export"]


def export(
    checkpoint: str | os.PathLike[str],
    file: str | os.PathLike[str],
    *,
    policy: str | None = None,
    agent: object = None,
    imports: Iterable[str] = (),
    float32: bool = False,
    env: str | None = None,
    best: bool = False,
) -> Report:
    """Write `file`, or raise ExportError and leave it as it was.

    `checkpoint` is an algorithm's checkpoint or a Tune trial's folder. It is a pickle,
    so opening it runs code. `policy` and `agent` choose among several, and `imports`
    names modules or Python files to import first. `float32` leaves no float64 in the
    file, and `env` names an environment in which to check it too. `best` takes the best
    trial of a sweep.
    """
    # PyPI's onnxruntime would report to its maker, and PyTorch or tf2onnx may import it.
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    # Only now, because RLlib takes seconds to import and `--help` does without it.
    from .exporting import run

    return run(checkpoint, file, policy, agent, imports, float32, env, best)
