"""The one kind of error that an export ends with."""

from __future__ import annotations

from rllib_evaluate.errors import PolicyError, explained

__all__ = ["ExportError", "cannot_express", "explained"]

ExportError = PolicyError


def cannot_express(piece: object) -> ExportError:
    return ExportError(
        f"{type(piece).__name__} cannot be expressed in ONNX, and the policy would act otherwise "
        "without it. Move what it does into a wrapper of the environment or into the model, and "
        "train again, or act with rllib_evaluate.load(), which runs any connector."
    )
