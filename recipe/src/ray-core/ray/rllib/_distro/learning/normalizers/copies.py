"""Reaches the copies of an environment that are stepped together, in whatever process they are."""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from functools import partial
from itertools import cycle, takewhile
from typing import Any

import ray
from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv
from ray.rllib._distro.learning.normalizers import layers, records
from ray.rllib._distro.learning.normalizers.records import Record
from ray.rllib.env.vector.vector_multi_agent_env import VectorMultiAgentEnv

Job = Callable[[Any], Any]


class Copies:
    """Of a vector env, of a list of envs, or of one. A natively batched env counts as one."""

    def __init__(self, env: Any) -> None:
        base = getattr(env, "unwrapped", env)
        self._shared: list[Any] = []  # The wrappers around all of them.
        self._envs = env if isinstance(env, list) else [env]
        if isinstance(base, AsyncVectorEnv | SyncVectorEnv | VectorMultiAgentEnv):
            self._shared = list(takewhile(lambda layer: layer is not base, layers.of(env)))
            self._envs = base if isinstance(base, AsyncVectorEnv) else base.envs

    def read(self) -> list[Record]:
        shared = [
            records.entry_of(self._shared[: depth + 1])
            for depth, layer in enumerate(self._shared)
            if layers.kind_of(layer)
        ]
        found = self._run([records.read])
        for entry in (entry for record in found for entry in record):
            outer_obstacle = records.obstacle_among(self._shared, entry["kind"])
            entry["obstacle"] = entry["obstacle"] or outer_obstacle
        return [shared + record for record in found]

    def write(self, given: Sequence[Record]) -> None:
        """Each copy takes the next record, as far as that fits its wrappers."""
        merged = list(map(records.merged, cycle(given), self.read()))
        normalizers = list(filter(layers.kind_of, self._shared))
        for normalizer, entry in zip(normalizers, merged[0], strict=False):
            records.put(entry, normalizer)
        self._run([partial(records.write, record[len(normalizers) :]) for record in merged])

    def pass_observations_through(self) -> None:
        _pass_through(self._shared)
        self._run([_pass_through_in])

    def _run(self, jobs: Sequence[Job]) -> list[Any]:
        if isinstance(self._envs, AsyncVectorEnv):
            pairs = zip(range(self._envs.num_envs), cycle(jobs))
            self._envs.set_attr("_rllib_job", [partial(_in_the_worker, job) for _, job in pairs])
            return list(self._envs.call("_rllib_job"))
        return [_wherever_it_is(env, job) for env, job in zip(self._envs, cycle(jobs))]


def _wherever_it_is(env: Any, job: Job) -> Any:
    is_remote = isinstance(env, ray.actor.ActorHandle)  # With `remote_worker_envs`.
    return ray.get(env.__ray_call__.remote(job)) if is_remote else job(env)


def _in_the_worker(job: Job) -> Any:
    """Gymnasium's worker calls an attribute of its env, but does not hand it that env."""
    return job(sys._getframe(1).f_locals.get("env"))


def _pass_through_in(env: Any) -> None:
    _pass_through(layers.of(env))


def _pass_through(wrappers: list[Any]) -> None:
    for layer in wrappers:
        if layers.kind_of(layer) == layers.OBSERVATIONS:
            setattr(layer, layers.normalizing_method(layer), lambda raw: raw)
