"""Runs Tune without a cluster: all of it, but that a trial's actor is an object in this process.

It works on stock Ray too.
"""

import contextlib
import copy
import csv
import json
import os
import pickle
import signal
import time
from collections import deque
from pathlib import Path
from types import SimpleNamespace

import pytest
import ray
from ray import tune
from ray.air.execution._internal.tracked_actor import TrackedActor
from ray.train._internal import storage
from ray.tune.execution import tune_controller


class _Call:
    def __init__(self, function):
        self.function = function

    def result(self):
        if self.function:
            function, self.function = self.function, None
            self.value = copy.deepcopy(function())
        return self.value


class _InlineActors:
    """Stands for RayActorManager, and runs one call at a time, in their order."""

    def __init__(self, **_):
        self.trainables, self.events = {}, deque()
        self._live_actors_to_ray_actors_resources = {}

    num_pending_actors = 0
    num_live_actors = num_total_actors = property(lambda self: len(self.trainables))
    num_actor_tasks = property(lambda self: len(self.events))

    def add_actor(self, cls, kwargs, on_start, on_stop, on_error, **_):
        actor = TrackedActor(id(kwargs) + time.monotonic_ns(), on_start, on_stop, on_error)
        handle = SimpleNamespace(get_auto_filled_metrics=SimpleNamespace(remote=lambda **_: {}))
        self._live_actors_to_ray_actors_resources[actor] = handle, None

        def start():
            self.trainables[actor] = cls(**copy.deepcopy(kwargs))

        self.events.append((actor, _Call(start), lambda *_: on_start(actor), on_error))
        return actor

    def schedule_actor_task(
        self, tracked_actor, method_name, args=(), kwargs=None, on_result=None, on_error=None, **_
    ):
        def run():
            trainable = self.trainables[tracked_actor]
            if method_name == "__ray_call__":
                return args[0](trainable, *args[1:])
            return getattr(trainable, method_name)(*copy.deepcopy(args), **kwargs or {})

        if method_name != "stop":
            self.events.append((tracked_actor, _Call(run), on_result, on_error))
            return self.events[-1][1]

    def next(self, timeout=None):
        if not self.events:
            return False
        actor, call, on_result, on_error = self.events.popleft()
        try:
            result = call.result()
        except Exception as error:
            on_error(actor, error)
        else:
            on_result(actor, result)
        return True

    def clear_actor_task_futures(self, tracked_actor):
        self.events = deque(event for event in self.events if event[0] is not tracked_actor)

    def remove_actor(self, tracked_actor, **_):
        self.clear_actor_task_futures(tracked_actor)
        if trainable := self.trainables.pop(tracked_actor, None):
            trainable.stop()
        return False

    def get_live_actors_resources(self):
        return {}

    def cleanup(self):
        pass


@contextlib.contextmanager
def inline(temporary, session=1):
    """`temporary` stands for Ray's temporary folder. Yields a MonkeyPatch."""
    staging = str(Path(temporary, f"session_2{session:03d}", "artifacts"))
    resources = SimpleNamespace(update_avail_resources=lambda: None, debug_string=lambda _: "")
    with pytest.MonkeyPatch.context() as patch, _keeping_signal_handlers():
        patch.setenv("TUNE_DISABLE_AUTO_INIT", "1")
        patch.setenv("RAY_CHDIR_TO_TRIAL_DIR", "0")
        patch.setattr(storage, "_get_ray_train_session_dir", lambda: staging)
        patch.setattr(tune_controller, "RayActorManager", _InlineActors)
        patch.setattr(tune_controller, "_ActorClassCache", lambda: SimpleNamespace(get=lambda c: c))
        patch.setattr(tune_controller, "_ResourceUpdater", lambda _: resources)
        # It only adds a file, and its threads take most of a short run's time.
        patch.setattr("ray.tune.utils.callback.TBXLoggerCallback", tune.Callback)
        patch.setattr(ray, "cluster_resources", lambda: {"CPU": 8})
        patch.setattr(ray, "get", lambda call, **_: call.result())
        if Path(ray.__file__).with_name("_distro").exists():
            patch.setattr("ray._distro.make_room.for_trial", lambda _: None)
        yield patch


@contextlib.contextmanager
def _keeping_signal_handlers():
    handlers = {n: signal.getsignal(n) for n in (signal.SIGINT, signal.SIGTERM, signal.SIGUSR1)}
    try:
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)


class Counter(tune.Trainable):
    """Its checkpoint is laid out like RLlib's, and every file holds the count."""

    FILES = ("algorithm_state.pkl", "rllib_checkpoint.json")

    def setup(self, config):
        self.count = self.began_at = 0

    def step(self):
        self.count += 1
        # As in RLlib's results, the keys change.
        first = {"first": True} if self.count == 1 else {}
        score = -abs(self.count - 2) + self.config.get("bonus", 0)
        return {**first, "count": self.count, "began_at": self.began_at, "score": score}

    def save_checkpoint(self, folder):
        Path(folder, self.FILES[0]).write_bytes(pickle.dumps({"training_iteration": self.count}))
        Path(folder, self.FILES[1]).write_text(str(self.count))

    def load_checkpoint(self, folder):
        self.count = self.began_at = count_in(folder)


class Learner(Counter):
    """Is taken for an algorithm of RLlib after `pass_for_rllib`."""


def pass_for_rllib(patch, seconds_per_iteration=0):
    """Also stops the clock that resume points go by, but for the given time in each iteration."""
    clock = SimpleNamespace(seconds=0)

    def step(self):
        clock.seconds += seconds_per_iteration
        return Counter.step(self)

    patch.setattr(Learner, "step", step)
    patch.setattr("ray._distro.tuning.durable_controller._ALGORITHM", f"{__name__}.Learner")
    patch.setattr("ray._distro.tuning.controller.now", lambda: clock.seconds)
    return clock


def count_in(checkpoint):
    """Fails unless it is whole."""
    state, text = (Path(checkpoint, name).read_bytes() for name in Counter.FILES)
    assert pickle.loads(state)["training_iteration"] == int(text)
    return int(text)


def checkpoints_in(trial):
    folders = [*Path(trial).glob("checkpoint_*"), *Path(trial).glob("resume_*")]
    return {folder.name: count_in(folder) for folder in folders}


def logged(result, key="training_iteration"):
    """One column, which result.json, progress.csv and the data frame must agree on."""
    lines = Path(result.path, "result.json").read_text().splitlines()
    values = [json.loads(line)[key] for line in lines]
    with open(Path(result.path, "progress.csv"), newline="") as file:
        assert [row[key] for row in csv.DictReader(file)] == list(map(str, values))
    assert list(result.metrics_dataframe[key]) == values
    return values


class SignalAt(tune.Callback):
    """Sends this process a signal at a result, unless the trial has been resumed."""

    def __init__(self, number, iteration):
        self.number, self.iteration = number, iteration

    def on_trial_result(self, iteration, trials, trial, result, **_):
        if result["training_iteration"] == result["iterations_since_restore"] == self.iteration:
            once = Path(trial.storage.storage_fs_path, "signalled")
            if not once.exists():
                once.touch()
                os.kill(os.getpid(), self.number)


def tuner(trainable, folder, iterations, callbacks=(), space=None, tuning=None, **checkpoints):
    run = tune.RunConfig(
        "run",
        str(folder),
        stop={"training_iteration": iterations},
        checkpoint_config=tune.CheckpointConfig(**checkpoints),
        callbacks=list(callbacks),
        verbose=0,
    )
    return tune.Tuner(trainable, param_space=space, run_config=run, tune_config=tuning)


def resume(trainable, folder, **options):
    results = tune.Tuner.restore(str(Path(folder, "run")), trainable, **options).fit()
    assert not results.errors, results.errors
    return results
