"""Saves or restores a part that lives in actors, such as a remote learner."""

from __future__ import annotations

import traceback
from collections.abc import Callable
from typing import Any


def call(manager: Any, work: Callable[[Any], Any], remote_actor_ids: list[int]) -> None:
    """Raises what failed. RLlib would only log it, and take a sound actor out of service."""

    def attempt(actor: Any) -> Exception | None:
        try:
            work(actor)
        except Exception as error:
            error.add_note(f"In the actor:\n{traceback.format_exc()}")
            return error
        return None

    for result in manager.foreach_actor(attempt, remote_actor_ids=remote_actor_ids):
        if failure := result.get():
            raise failure
