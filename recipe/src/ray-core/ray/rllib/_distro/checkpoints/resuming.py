"""Brings restored weights to every learner and env runner, without waiting for any runner."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any

from ray.rllib._distro import own_code


@contextlib.contextmanager
def newer_weights(algorithm: Any) -> Iterator[None]:
    """Learners and env runners ignore weights that do not count as newer than theirs."""
    each = algorithm.learner_group.foreach_learner
    newer = max(result.get() for result in each(lambda learner: learner._weights_seq_no)) + 1
    each(lambda learner: setattr(learner, "_weights_seq_no", 0))
    try:
        yield
    finally:
        each(lambda it: setattr(it, "_weights_seq_no", max(it._weights_seq_no, newer)))
    make_way(algorithm)


def make_way(algorithm: Any) -> None:
    """RLlib drops a state for a runner that has yet to take an earlier one.

    With those forgotten the new one is sent, and a runner takes its calls in order.
    """
    for group in filter(None, (algorithm.env_runner_group, algorithm.eval_env_runner_group)):
        manager = group._worker_manager
        for request, (tag, actor) in list(manager._in_flight_req_to_actor_id.items()):
            if tag == "set_state":
                manager._remote_actor_states[actor].decrement_requests(tag)
                del manager._in_flight_req_to_actor_id[request]


def trained_module(algorithm: Any) -> Any:
    """A copy of an offline algorithm's module, if no env runner follows its training."""
    follows = algorithm.env_runner_group and not own_code.is_rllibs(algorithm.training_step)
    if not algorithm.offline_data or follows:
        return None
    import torch

    with torch.random.fork_rng(devices=[]):  # Asking must not change a seeded run.
        module = algorithm.offline_data.module_spec.build()
    module.set_state(algorithm.learner_group.get_weights())
    return module
