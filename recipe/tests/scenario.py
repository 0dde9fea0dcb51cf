"""Runs a file's scenarios in one process, so that they share imports and a cluster.

    python FILE [NAME...]     runs the named scenarios, or all that are not slow

SCENARIO_REPORT names a file that gets one JSON line for each outcome.
"""

import contextlib
import json
import os
import re
import signal
import sys
import time
import traceback

SCENARIOS = {}
TIMEOUT_S = 420


def scenario(function):
    SCENARIOS[function.__name__] = function
    return function


def slow_scenario(function):
    function.slow = True
    return scenario(function)


@contextlib.contextmanager
def raises(pattern):
    try:
        yield
    except Exception as error:
        if not re.search(pattern, str(error), re.DOTALL):
            raise
    else:
        raise AssertionError(f"Nothing was raised; expected {pattern!r}")


def start_ray(cpus=8):
    """By default with more CPUs than the machine, so that no actor stays pending."""
    import ray

    if not ray.is_initialized():
        ray.init(num_cpus=cpus, include_dashboard=False, object_store_memory=500 << 20)


@contextlib.contextmanager
def built(config):
    start_ray()
    algorithm = config.build_algo()
    try:
        yield algorithm
    finally:
        algorithm.stop()


def train_until(algorithm, target, iterations):
    """Train until the mean return reaches `target`; fail if it never does."""
    returns = []
    for _ in range(iterations):
        returns.append(algorithm.train().get("env_runners", {}).get("episode_return_mean"))
        if (returns[-1] or -float("inf")) >= target:
            return
    raise AssertionError(f"The return did not reach {target}: {returns}")


def time_out(*_):
    raise KeyboardInterrupt(f"No end after {TIMEOUT_S} s")


def main(names=None):
    names = names or [n for n, f in SCENARIOS.items() if not hasattr(f, "slow")]
    signal.signal(signal.SIGALRM, time_out)
    failed = []
    for name in names:
        started, error = time.monotonic(), None
        signal.alarm(TIMEOUT_S)
        try:
            SCENARIOS[name]()
        except BaseException:
            error = traceback.format_exc()
            failed.append(name)
        signal.alarm(0)
        outcome = f"FAILED\n{error}" if error else "ok"
        print(f"scenario {name} ({time.monotonic() - started:.0f} s) {outcome}", flush=True)
        if report := os.environ.get("SCENARIO_REPORT"):
            with open(report, "a") as file:
                print(json.dumps({"name": name, "error": error}), file=file)
    sys.exit(f"Failed: {', '.join(failed)}" if failed else 0)
