"""Writes the file whole or not at all, and over nothing but another ONNX model."""

from __future__ import annotations

import os
import tempfile
from pathlib import Path

import onnx
from google.protobuf.message import DecodeError
from rllib_evaluate.sources import local_path

from .errors import ExportError


def _is_model(file: Path) -> bool:
    with file.open("rb") as stream:
        # Its first field is the version. This spares reading a large file of another kind.
        if stream.read(1) != b"\x08":
            return False
    try:
        return bool(onnx.load_from_string(file.read_bytes()).HasField("graph"))
    except DecodeError:
        return False


def checked(given: str | os.PathLike[str], checkpoint: Path) -> Path:
    target = local_path(given)
    if target.is_dir() or os.fspath(given).endswith(("/", "/.")):
        raise ExportError(f"{target} is a folder. Name a file, such as {target / 'policy.onnx'}.")
    if not target.parent.is_dir():
        raise ExportError(f"There is no folder {target.parent}. Make it, or name another file.")
    if not target.exists():
        return target
    if checkpoint in target.parents and target.suffix.lower() != ".onnx":
        raise ExportError(f"{target} is part of the checkpoint. Name another file.")
    if not target.is_file():
        raise ExportError(f"{target} is a pipe, a socket or a device. Name an ordinary file.")
    if target.stat().st_size and not _is_model(target):
        raise ExportError(f"{target} exists, and is no ONNX model. Name another file, or move it.")
    return target


def write(model: onnx.ModelProto, target: Path) -> None:
    try:
        with tempfile.TemporaryDirectory(dir=target.parent, prefix=".rllib-export-") as aside:
            whole = Path(aside, "policy.onnx")
            whole.write_bytes(model.SerializeToString())
            whole.replace(target)
    except OSError as error:
        raise ExportError(
            f"{target} cannot be written: {error.strerror}. Name a file in another folder."
        ) from error
