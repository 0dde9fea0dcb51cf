"""Marks the errors that no restart of an env runner would cure, so that they reach the user."""

from __future__ import annotations

from typing import TypeVar

Error = TypeVar("Error", bound=BaseException)


def marked(error: Error) -> Error:
    """It keeps its class, which may be the environment's own."""
    vars(error)["_ends_the_run"] = True
    return error


def is_marked(error: BaseException) -> bool:
    return "_ends_the_run" in vars(error)
