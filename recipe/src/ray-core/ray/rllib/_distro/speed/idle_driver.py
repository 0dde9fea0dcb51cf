"""Lets the driver of IMPALA and APPO sleep while it has nothing to do.

Its loop polls, and Ray runs workers at a lower priority than the driver. Wherever they
share a core, the polling would take that core from the env runners that it waits for.
"""

from __future__ import annotations

from typing import Any

import ray

# The loop has other duties, such as passing on the learner thread's results.
LONGEST_WAIT_SECONDS = 0.02


def wait_for_results(algorithm: Any) -> None:
    """Returns as soon as an env runner or an aggregator has delivered, or can be given work."""
    runners = algorithm.env_runner_group._worker_manager
    # The old API stack's requests have no tag.
    requests = _in_flight(runners, "sample_get_state_and_metrics", None)
    room = runners.num_healthy_actors() * algorithm.config.max_requests_in_flight_per_env_runner
    if not requests or len(requests) < room:
        return
    if algorithm._aggregator_actor_manager is not None:
        requests += _in_flight(algorithm._aggregator_actor_manager, "get_batches")
    ray.wait(requests, timeout=LONGEST_WAIT_SECONDS, fetch_local=False)


def _in_flight(manager: Any, *tags: str | None) -> list[Any]:
    return [ref for ref, (tag, _) in manager._in_flight_req_to_actor_id.items() if tag in tags]
