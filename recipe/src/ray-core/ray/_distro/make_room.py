"""Keeps a run from waiting for ever for actors that its one node can never hold."""

from __future__ import annotations

import logging
import math
import time
from collections.abc import Callable
from typing import Any

import ray

logger = logging.getLogger(__name__)

# CPUs that other actors hold may be about to come free.
PATIENCE_SECONDS = 10


def for_algorithm(config: Any) -> None:
    wanted: dict[str, float] = {}

    def add(count: int, cpus: float, gpus: float = 0, custom: Any = None) -> None:
        for name, amount in {"CPU": cpus, "GPU": gpus, **(custom or {})}.items():
            if count * amount:
                wanted[name] = wanted.get(name, 0) + count * amount

    groups = [config] if config.is_online or not config.enable_rl_module_and_learner else []
    if config.evaluation_num_env_runners:
        groups.append(config.get_evaluation_config_object())
    for it in groups:
        each = it.num_cpus_per_env_runner, it.num_gpus_per_env_runner
        add(it.num_env_runners, *each, it.custom_resources_per_env_runner)
    if config.enable_rl_module_and_learner:
        cpus, gpus = config.num_cpus_per_learner, config.num_gpus_per_learner
        cpus = (0 if gpus else 1) if cpus == "auto" else cpus
        add(config.num_learners, cpus, gpus, config.custom_resources_per_learner)
        add(config.num_aggregator_actors_per_learner * (config.num_learners or 1), 1)
        if config.is_offline and not (config.offline_data_class or _is_read_whole(config)):
            # Ray Data's pool of actors, and one task that reads for them.
            cpus = config.map_batches_kwargs.get("num_cpus")
            add(_smallest_pool(config), 1 if cpus is None else cpus)
            add(1, 1)
    if wanted:
        ray._private.auto_init_hook.auto_init_ray()
        _fit(wanted, PATIENCE_SECONDS)


def _is_read_whole(config: Any) -> bool:
    from ray.rllib._distro.learning.recordings import reader

    return reader.applies(config)


def _smallest_pool(config: Any) -> int:
    """As `ray.data._internal.util.get_compute_strategy` reads these arguments."""
    given = config.map_batches_kwargs
    if given.get("compute") is not None:
        return getattr(given["compute"], "min_size", 1)
    size = given.get("concurrency", max(2, config.num_learners))
    return size[0] if isinstance(size, (tuple, list)) else size or 1


def for_trial(request: Any) -> None:
    """Other trials end, and Tune itself says what to change about a GPU."""
    _fit({"CPU": request.required_resources.get("CPU", 0)}, patience=None)


def _cpus_soon(resources: Callable[[], dict[str, float]], wanted: float, seconds: float) -> float:
    deadline = time.monotonic() + seconds
    while (cpus := resources().get("CPU", 0)) < wanted - 1e-6 and time.monotonic() < deadline:
        time.sleep(0.1)
    return cpus


def _fit(wanted: dict[str, float], patience: float | None) -> None:
    if ray.util.client.ray.is_connected() or ray.util.get_current_placement_group():
        return
    nodes = [node for node in ray.nodes() if node["Alive"]]
    if len(nodes) != 1:
        return
    total, started = ray.cluster_resources(), ray._private.worker._global_node
    # Other nodes may yet join a cluster that someone else started.
    is_ours = started is not None and started.head
    for name, amount in wanted.items():
        lack = f"This run's actors reserve {amount:g} {name}, and Ray has {total.get(name, 0):g}."
        way_out = "Ask for fewer env runners or learners, or for less for each"
        if amount <= total.get(name, 0) + 1e-6 or (is_ours and name == "CPU"):
            continue
        if is_ours:
            given = f"num_gpus={math.ceil(amount)}" if name == "GPU" else "resources=..."
            raise ValueError(f"{lack} {way_out}. If the machine has it, use `ray.init({given})`.")
        if patience:
            logger.warning(
                f"{lack} It waits for another node. {way_out}, or give `ray start` more."
            )

    cpus = wanted.get("CPU", 0)
    free = total.get("CPU", 0)
    if is_ours and patience:
        free = _cpus_soon(ray.available_resources, cpus, patience if cpus <= free else 0)
    if is_ours and free < cpus - 1e-6:
        more = math.ceil(total.get("CPU", 0) + cpus - free)
        client = ray._private.worker.global_worker.gcs_client
        client.resize_raylet_resource_instances(nodes[0]["NodeID"], {"CPU": more}, timeout_s=60)
        # A placement group that was too large when it was made is never tried again.
        _cpus_soon(ray.cluster_resources, more, PATIENCE_SECONDS)
        logger.warning(
            f"This run's actors reserve {cpus:g} CPUs, and Ray has {free:g} free. It now counts "
            f"{more}, so they share the cores. Fewer env runners would train faster."
        )
