"""workloads.py NAME ARGUMENT...: one run, inside a contender's environment.

Runs in isolated.py's namespaces, so /proc shows this run's processes and no others.
"""

from __future__ import annotations

import contextlib
import importlib
import json
import os
import re
import resource
import subprocess
import sys
import time
from pathlib import Path


def total_pss_mb(*ignored: int) -> float:
    kilobytes = 0
    for process in Path("/proc").glob("[0-9]*"):
        if int(process.name) not in (1, *ignored):
            with contextlib.suppress(OSError):
                rollup = (process / "smaps_rollup").read_text()
                kilobytes += sum(map(int, re.findall(r"^Pss: +(\d+)", rollup, re.MULTILINE)))
    return kilobytes / 1024


def imports(*modules: str) -> dict[str, float]:
    for module in modules:
        importlib.import_module(module)
    usage = resource.getrusage(resource.RUSAGE_SELF)
    return {"peak MB": usage.ru_maxrss / 1024, "CPU s": usage.ru_utime + usage.ru_stime}


def ppo(runners: str, framework: str) -> dict[str, float]:
    import ray
    from ray.rllib.algorithms.ppo import PPOConfig

    ray.init(num_cpus=int(runners), include_dashboard=False)
    config = PPOConfig().environment("CartPole-v1").env_runners(num_env_runners=int(runners))
    if framework == "tf2":
        config.framework("tf2").api_stack(
            enable_rl_module_and_learner=False, enable_env_runner_and_connector_v2=False
        )
    steps, timed = 2000, 3
    algorithm = config.training(train_batch_size=steps, num_epochs=4).build_algo()
    algorithm.train()
    started = time.perf_counter()
    for _ in range(timed):
        algorithm.train()
    seconds = time.perf_counter() - started
    return {"PSS MB": total_pss_mb(), "env steps/s": steps * timed / seconds}


def tasks() -> dict[str, float]:
    import ray

    ray.init(num_cpus=2, include_dashboard=False)
    task, count = ray.remote(lambda: None), 10_000
    ray.get([task.remote() for _ in range(1000)])
    started = time.perf_counter()
    ray.get([task.remote() for _ in range(count)])
    return {"tasks/s": count / (time.perf_counter() - started)}


def peak(*arguments: str) -> dict[str, float]:
    highest = 0.0
    with subprocess.Popen([sys.executable, *arguments]) as child:
        while child.poll() is None:
            highest = max(highest, total_pss_mb(os.getpid()))
            time.sleep(0.25)
    if child.returncode:
        sys.exit(child.returncode)
    return {"peak PSS MB": highest}


if __name__ == "__main__":
    if "RAY_FEEDSTOCK_ISOLATED" not in os.environ:
        sys.exit("error: the benchmarks need unprivileged user namespaces.")
    print("\nFIGURES", json.dumps(globals()[sys.argv[1]](*sys.argv[2:])), flush=True)
