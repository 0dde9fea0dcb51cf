"""Gives each env of each runner a random stream and a `vector_index` of its own."""

from __future__ import annotations

import multiprocessing
import re
from collections.abc import Callable
from typing import Any


def seed_for(runner: Any, seed: int | None) -> int | None:
    """The seed of a runner's first env. gymnasium counts on from it for the others."""
    if seed is None or seed != runner._seed:
        return seed
    # Evaluations begin alike, so that they can be compared. Training goes on in its stream.
    if getattr(runner, "_seeded_env", None) is runner.env and not runner.config.in_evaluation:
        return None
    runner._seeded_env = runner.env
    before = (runner.worker_index or 0) - (not runner.config.create_env_on_local_worker)
    return seed + int(max(before, 0) * (runner.config.num_envs_per_env_runner - 1))


def numbering(create: Callable[[Any], Any], context: Any) -> Callable[[], Any]:
    """Calls `create` with a context that has the next `vector_index`."""
    made = 0

    def create_next() -> Any:
        nonlocal made
        # An asynchronous vector makes each env in a process of its own.
        own_process = re.fullmatch(r"Worker<\w+>-(\d+)", multiprocessing.current_process().name)
        index = int(own_process[1]) if own_process else made
        made += 1
        return create(context.copy_with_overrides(vector_index=index) if index else context)

    return create_next


def numbering_partial(create: Any, context: Any) -> Callable[[], Any]:
    """The same for a `functools.partial` that holds the context, by position or by name."""
    if create.args:
        return numbering(create.func, context)
    return numbering(lambda own: create(env_context=own), context)
