"""Keeps an iteration going until it has something to train on."""

from __future__ import annotations

from typing import Any

from ray.rllib._distro import own_code

IMPALAS_SECONDS = 10  # The default of its `min_time_s_per_iteration`.


def must_go_on(iteration: Any) -> bool:
    """`iteration` is a `ray.rllib.algorithms.algorithm.TrainIterCtx`."""
    algorithm, config = iteration.algo, iteration.algo.config
    group = algorithm.env_runner_group
    if group is None or not config.is_online:
        return False
    has_gained = iteration.sampled > getattr(iteration, "sampled_before", 0)
    iteration.sampled_before = iteration.sampled
    runners = group._worker_manager
    if runners.num_actors() and not runners.num_healthy_actors():
        # IMPALA may be sampling with its local runner instead.
        if not (has_gained and config.create_env_on_local_worker):
            runners.wait_for_a_restart()
        if not iteration.sampled:
            return True
    if hasattr(config, "timeout_s_sampler_manager") and own_code.is_rllibs(algorithm.training_step):
        # IMPALA and APPO end an iteration by the clock, whatever has arrived.
        is_default = config.min_time_s_per_iteration == IMPALAS_SECONDS
        return bool(iteration.sampled < (config.total_train_batch_size if is_default else 1))
    return bool(runners.has_only_failed and not iteration.sampled)
