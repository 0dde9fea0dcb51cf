"""The one kind of error that acting, scoring and exporting end with."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator


class PolicyError(Exception):
    """Its message names the cause and the way out."""


@contextlib.contextmanager
def explained(problem: str, advice: str) -> Iterator[None]:
    """For a step that runs a checkpoint's or a user's code, which may raise anything."""
    try:
        yield
    except PolicyError:
        raise
    except ModuleNotFoundError as error:
        raise PolicyError(
            f"{problem}: it needs the module '{error.name}', which is not here. Install it, run "
            "in the folder that holds it, or name its file with --import."
        ) from error
    except Exception as error:
        cause = str(error).strip().partition("\n")[0][:400]
        if cause.startswith("This checkpoint holds code of Python"):  # It names its own way out.
            raise PolicyError(cause) from error
        raise PolicyError(f"{problem} ({type(error).__name__}: {cause}). {advice}") from error
