"""Signals, threads and missing devices, in a process that has not yet had a cluster."""

import contextlib
import faulthandler
import json
import logging
import os
import resource
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest import mock

if os.environ["RLLIB_FRAMEWORK"] == "tf":
    import tensorflow  # noqa: F401  Otherwise stock RLlib switches to TensorFlow 1's ways.

import new_stack
import old_stack
import ray
from facts import outcome
from ray.experimental import internal_kv
from ray.rllib.utils.framework import get_device

FLAVOUR = os.environ["RLLIB_FRAMEWORK"]


def in_a_new_process(facts):
    """It prints each fact at once, so that those before a crash are still compared."""
    command = ["env", "CUDA_VISIBLE_DEVICES=", sys.executable, __file__]
    run = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=False)
    for line in run.stdout.splitlines():
        if line.startswith("FACT "):
            facts.update(json.loads(line.removeprefix("FACT ")))
    run.check_returncode()


def note(name, value):
    print("\nFACT", json.dumps({name: value}), flush=True)


def old_ppo():
    return old_stack.config("PPO", {"tf": "tf2"}.get(FLAVOUR, FLAVOUR))


def signals(algorithm):
    note("faulthandler", faulthandler.is_enabled())
    note("open-files", resource.getrlimit(resource.RLIMIT_NOFILE)[0])
    for number in (signal.SIGINT, signal.SIGTERM):
        folder = Path.home() / number.name
        if signal.getsignal(number) != signal.SIG_DFL:  # Which would end this program.
            try:
                signal.raise_signal(number)
            except BaseException as error:
                note(f"{number.name}/aborts-soon", signal.alarm(0) > 0)
                note(f"{number.name}/raises", repr(error))
                algorithm.save(str(folder))
        note(f"{number.name}/saved", folder.exists())


def devices():
    if sys.platform == "darwin":  # Its GPU cannot be hidden.
        return
    note("missing-gpu/old-stack", outcome(old_ppo().resources(num_gpus=1).build_algo))
    if FLAVOUR == "tf":
        return
    config = new_stack.config("PPO").learners(num_gpus_per_learner=1)
    # If it asks for a cluster it gets none, which leaves the first start to the threads.
    with mock.patch("ray.init", side_effect=RuntimeError) as init:
        with mock.patch("torch.cuda.device_count", lambda: 1):
            outcome(lambda: get_device(config, 1))
        note("has-a-cluster/with-a-local-gpu", init.called or ray.is_initialized())
        note("missing-gpu/new-stack", outcome(config.build_algo))


def threads():
    received = []
    signal.signal(signal.SIGTERM, lambda *_: received.append("own handler"))
    logging.getLogger("ray").setLevel("ERROR")
    questions = {
        "resources": ray.cluster_resources,
        "nodes": ray.nodes,
        "timeline": ray.timeline,
        "key": lambda: internal_kv._internal_kv_put("key", "value"),
    }
    with ThreadPoolExecutor(len(questions)) as pool:
        for name, found in zip(questions, pool.map(outcome, questions.values()), strict=True):
            note(f"threads/{name}", found)
    note("log-level", logging.getLogger("ray").level)
    with contextlib.suppress(SystemExit):
        signal.raise_signal(signal.SIGTERM)
    note("SIGTERM/later", [received, signal.alarm(0)])
    time.sleep(1)
    note("threads/later-task", ray.get(ray.remote(lambda: 7).remote(), timeout=60))


def main():
    resource.setrlimit(resource.RLIMIT_NOFILE, (512, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job ignores it.
    algorithm = old_ppo().build_algo()
    note("has-a-cluster/once-built", ray.is_initialized())
    signals(algorithm)
    devices()
    threads()


if __name__ == "__main__":
    main()
