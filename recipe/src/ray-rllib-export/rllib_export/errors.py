"""The one kind of error that an export ends with."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator


class ExportError(Exception):
    """Its message names the cause and the way out."""


@contextlib.contextmanager
def explained(problem: str, advice: str) -> Iterator[None]:
    """For a step that runs a checkpoint's or a user's code, which may raise anything."""
    try:
        yield
    except ExportError:
        raise
    except ModuleNotFoundError as error:
        raise ExportError(
            f"{problem}: it needs the module '{error.name}', which is not here. Install it, run "
            "in the folder that holds it, or name its file with --import."
        ) from error
    except Exception as error:
        cause = str(error).strip().partition("\n")[0][:400]
        raise ExportError(f"{problem} ({type(error).__name__}: {cause}). {advice}") from error


def cannot_express(piece: object) -> ExportError:
    return ExportError(
        f"{type(piece).__name__} cannot be expressed in ONNX, and the policy would act otherwise "
        "without it. Move what it does into a wrapper of the environment or into the model, and "
        "train again."
    )
