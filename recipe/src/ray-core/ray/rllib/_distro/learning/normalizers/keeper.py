"""The driver's copy of what the wrappers in its env runners have learned.

Each wrapper goes on learning alone, as on stock Ray. The driver only reads, unless a runner has
restarted or a checkpoint is restored. A runner takes its calls in order, so a write needs no wait.
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any

import ray
from ray.rllib._distro.learning.normalizers import records, runners
from ray.rllib._distro.learning.normalizers.records import Record

# In an algorithm's state: for each runner's number, as text, a record for each of its envs.
KEY = "wrapper_statistics"
ByRunner = dict[str, list[Record]]

_LOCAL = "0"
# A runner that takes longer is represented by its last answer.
_LONGEST_WAIT_SECONDS = 60


def pooled(by_runner: ByRunner) -> Record:
    return records.pooled([record for own in list(by_runner.values()) for record in own])


def _remote_runners(group: Any) -> dict[str, Any]:
    manager = group._worker_manager
    return {str(number): manager.actors()[number] for number in manager.healthy_actor_ids()}


def _write(group: Any, own: ByRunner, otherwise: Record) -> None:
    for number, actor in _remote_runners(group).items():
        actor.__ray_call__.remote(runners.write, own.get(number) or [otherwise])
    if group.local_env_runner:
        runners.write(group.local_env_runner, own.get(_LOCAL) or [otherwise])


def _unless_the_runner_died(answer: Any) -> Any:
    try:
        return ray.get(answer)
    except ray.exceptions.RayTaskError:
        raise
    except ray.exceptions.RayError:  # RLlib will notice that too, and restart it.
        return None


class Keeper:
    def __init__(self, group: Any) -> None:
        """`group` holds the runners that sample for training."""
        self.group = group
        self._known: ByRunner = {}
        self._asked: list[tuple[str, Any]] = []
        self._count_when_lost: float | None = None
        self._ask()

    def has_wrappers(self) -> bool:
        return any(any(own) for own in list(self._known.values()))

    def collect(self, wait: bool = False) -> None:
        """Also gives each runner that has restarted the statistics that it had."""
        self._take_answers(0)
        if self.has_wrappers() or (self._asked and not self._known):
            self._ask()
            self._take_answers(_LONGEST_WAIT_SECONDS if wait else 0)

    def _ask(self) -> None:
        for number, actor in _remote_runners(self.group).items():
            answer = actor.__ray_call__.remote(runners.read, self._known.get(number))
            self._asked.append((number, answer))
        if self.group.local_env_runner and (own := runners.read(self.group.local_env_runner)):
            self._known[_LOCAL] = own

    def _take_answers(self, seconds: float) -> None:
        if not self._asked:
            return
        answers = [answer for _, answer in self._asked]
        ready, _ = ray.wait(answers, num_returns=len(answers), timeout=seconds)
        for number, answer in self._asked:
            if answer in ready and (own := _unless_the_runner_died(answer)):
                self._known[number] = own
        self._asked = [(number, answer) for number, answer in self._asked if answer not in ready]

    def _count(self) -> float:
        every = (record for own in list(self._known.values()) for record in own)
        return float(sum(entry["count"] for record in every for entry in record))

    def _belongs_to_the_policy(self) -> bool:
        return self.has_wrappers() and self._count() != self._count_when_lost

    def state(self) -> ByRunner | None:
        self.collect(wait=True)
        if not self._belongs_to_the_policy():
            return None
        return {number: list(map(records.stored, own)) for number, own in self._known.items()}

    def restore(self, stored: ByRunner | None) -> None:
        self.collect(wait=True)
        # After a checkpoint without statistics, the wrappers' are not the policy's until it trains.
        self._count_when_lost = None if stored else self._count()
        if stored:
            layouts = [{n: len(own) for n, own in it.items()} for it in (stored, self._known)]
            own, shared = stored if layouts[0] == layouts[1] else {}, pooled(stored)
            _write(self.group, own, shared)
            if self.has_wrappers():  # For a runner that is down just now.
                self._asked = []
                self._known = {n: own.get(n) or [shared] for n in self._known}
                self.collect(wait=True)

    def lend_to(self, group: Any) -> None:
        if self._belongs_to_the_policy():
            _write(group, {}, records.frozen(pooled(self._known)))

    @contextlib.contextmanager
    def lent_to_the_local_runner(self) -> Iterator[None]:
        """It evaluates when there are no runners for that."""
        own = self._belongs_to_the_policy() and self._known.get(_LOCAL)
        if own:
            runners.write(self.group.local_env_runner, [records.frozen(pooled(self._known))])
        try:
            yield
        finally:
            if own:
                runners.write(self.group.local_env_runner, own)
