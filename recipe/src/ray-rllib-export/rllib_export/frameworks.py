"""This package brings in no framework, so each export checks for what it needs."""

from __future__ import annotations

from importlib.util import find_spec

from rllib_evaluate.checkpoints import require_framework

from .errors import ExportError


def require(framework: str) -> None:
    """`framework` is the argument of `config.framework()` that the checkpoint was trained with."""
    require_framework(framework)
    if framework != "torch" and not find_spec("tf2onnx"):
        raise ExportError(
            "A TensorFlow checkpoint also needs tf2onnx. Run `conda install tf2onnx` or, if that "
            "does not solve, `pip install --no-deps tf2onnx`."
        )
