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
import tempfile
import threading
import time
from pathlib import Path
from typing import Any


def total_pss_mb(*ignored: int) -> float:
    kilobytes = 0
    for process in Path("/proc").glob("[0-9]*"):
        if int(process.name) not in (1, *ignored):
            with contextlib.suppress(OSError):
                rollup = (process / "smaps_rollup").read_text()
                kilobytes += sum(map(int, re.findall(r"^Pss: +(\d+)", rollup, re.MULTILINE)))
    return kilobytes / 1024


def machine_cpu_seconds() -> float:
    """Of the whole machine, since nothing else counts the workers that have exited."""
    user, nice, system = Path("/proc/stat").read_text().split()[1:4]
    return (int(user) + int(nice) + int(system)) / os.sysconf("SC_CLK_TCK")


CPU_AT_START, CLOCK_AT_START = machine_cpu_seconds(), time.perf_counter()


def footprint() -> dict[str, float]:
    cpu, seconds = machine_cpu_seconds() - CPU_AT_START, time.perf_counter() - CLOCK_AT_START
    return {"PSS MB": total_pss_mb(), "CPU s": cpu, "seconds": seconds}


def imports(*modules: str) -> dict[str, float]:
    for module in modules:
        importlib.import_module(module)
    usage = resource.getrusage(resource.RUSAGE_SELF)
    return {"peak MB": usage.ru_maxrss / 1024, "CPU s": usage.ru_utime + usage.ru_stime}


def ppo_config(runners: int, framework: str, steps: int) -> Any:
    from ray.rllib.algorithms.ppo import PPOConfig

    config = PPOConfig().environment("CartPole-v1")
    if framework == "tf2":
        config.framework("tf2").api_stack(
            enable_rl_module_and_learner=False, enable_env_runner_and_connector_v2=False
        )
    config.env_runners(num_env_runners=runners, sample_timeout_s=300)
    return config.training(train_batch_size=steps, num_epochs=4)


def ppo(runners: str, framework: str, steps: str = "2000") -> dict[str, float]:
    """Two iterations, of which the second gives the speed."""
    import ray

    config = ppo_config(int(runners), framework, int(steps))
    if int(runners):
        ray.init(num_cpus=int(runners), include_dashboard=False)
    algorithm = config.build_algo()
    algorithm.train()
    started = time.perf_counter()
    algorithm.train()
    speed = int(steps) / (time.perf_counter() - started)
    return {**footprint(), "env steps/s": speed}


def tuner(count: str, runners: str) -> dict[str, float]:
    """Measured at the moment when every trial has trained twice."""
    import ray
    from ray import tune

    trials, figures = int(count), {}
    folder = Path(tempfile.mkdtemp(dir=Path.home()))

    def hold(*, result: dict[str, Any], **_: Any) -> None:
        if result["training_iteration"] == 2:
            (folder / f"ready-{os.getpid()}").touch()
            while not (folder / "measured").exists():
                time.sleep(0.2)

    def measure() -> None:
        while len(list(folder.glob("ready-*"))) < trials:
            time.sleep(0.2)
        figures.update(footprint())
        (folder / "measured").touch()

    config = ppo_config(int(runners), "torch", 400).callbacks(on_train_result=hold)
    ray.init(num_cpus=trials * (int(runners) + 1), include_dashboard=False)
    threading.Thread(target=measure, daemon=True).start()
    settings = tune.RunConfig(
        stop={"training_iteration": 2},
        verbose=0,
        checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
        failure_config=tune.FailureConfig(fail_fast="raise"),
    )
    samples = tune.TuneConfig(num_samples=trials)
    tune.Tuner("PPO", param_space=config, tune_config=samples, run_config=settings).fit()
    return figures


def aggregators() -> dict[str, float]:
    """Env steps sampled, with one env runner and the learner in the driver."""
    import ray
    from ray.rllib.algorithms.appo import APPOConfig
    from ray.rllib.algorithms.impala import IMPALAConfig

    def sampled(result: dict[str, Any]) -> int:
        return int(result.get("env_runners", {}).get("num_env_steps_sampled_lifetime", 0))

    ray.init(num_cpus=3, include_dashboard=False)
    figures = {}
    for name, make_config in (("APPO", APPOConfig), ("IMPALA", IMPALAConfig)):
        for count in range(3):
            config = make_config().environment("CartPole-v1")
            config.env_runners(num_env_runners=1, num_envs_per_env_runner=5)
            config.learners(num_learners=0, num_aggregator_actors_per_learner=count)
            config.training(train_batch_size_per_learner=250)
            algorithm = config.reporting(min_time_s_per_iteration=1).build_algo()
            # The first samples come only when every actor has started, later in stock Ray.
            before = next(filter(None, (sampled(algorithm.train()) for _ in range(30))), 0)
            cpu, started = machine_cpu_seconds(), time.perf_counter()
            steps = max(sampled(algorithm.train()) for _ in range(3)) - before
            cpu, seconds = machine_cpu_seconds() - cpu, time.perf_counter() - started
            case = f"{name}, {count} aggregators"
            figures[f"{case}: env steps/s"] = steps / seconds
            figures[f"{case}: env steps/CPU s"] = steps / cpu
            algorithm.stop()
    return figures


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
