"""Trains in the calling thread, where a second one would be unsafe."""

from __future__ import annotations

import queue
from typing import Any

from ray.rllib.execution.learner_thread import LearnerThread
from ray.rllib.utils.annotations import OldAPIStack


def shares_its_model(config: Any) -> bool:
    """Whether sampling and training would use one model, which keeps its last output."""
    return all([config.framework_str != "tf", config.num_env_runners == 0, config.num_gpus <= 1])


@OldAPIStack
class InlineLearner(LearnerThread):
    """A LearnerThread without the thread: whoever hands it a batch trains on it."""

    def __init__(self, local_worker: Any, config: Any) -> None:
        super().__init__(
            local_worker,
            minibatch_buffer_size=config["minibatch_buffer_size"],
            num_sgd_iter=config["num_epochs"],
            learner_queue_size=0,
            learner_queue_timeout=0,
        )
        self.inqueue = self.minibatch_buffer.inqueue = _Inbox(self)

    def start(self) -> None:
        pass

    def join(self, timeout: float | None = None) -> None:
        pass

    def is_alive(self) -> bool:
        return not self.stopped


class _Inbox(queue.Queue[Any]):
    def __init__(self, learner: InlineLearner) -> None:
        super().__init__()
        self._learner = learner

    def put(self, item: Any, block: bool = True, timeout: float | None = None) -> None:
        super().put(item, block, timeout)
        # `step()` returns a value once it needs a batch that has not arrived.
        while self._learner.step() is None:
            pass
