"""A small PPO run under Tune, on a cluster of its own.

Each stage resumes the one before, and ends by a signal two iterations later, or at the end.
"""

import contextlib
import os
import signal
from pathlib import Path

import psutil
import ray
from ray import tune
from small_runs import small_ppo

ITERATIONS = 7


def to_every_process(number):
    """As systemd does with a service."""
    for process in [psutil.Process(), *psutil.Process().children(recursive=True)][::-1]:
        with contextlib.suppress(psutil.NoSuchProcess):
            process.send_signal(number)


SIGNALS = {
    "ctrl-c": lambda: os.killpg(0, signal.SIGINT),
    "sigterm": lambda: os.killpg(0, signal.SIGTERM),
    "systemd": lambda: to_every_process(signal.SIGTERM),
    "end": lambda: None,
}
stage = ""


class Stop(tune.Callback):
    """Signals in the middle of an iteration."""

    sent = ()

    def on_step_end(self, iteration, trials, **_):
        result = trials[0].run_metadata.last_result
        is_new = result.get("pid") == trials[0].temporary_state.location.pid
        if is_new and result.get("iterations_since_restore") == 2 and stage not in self.sent:
            self.sent = [stage]
            SIGNALS[stage]()


def run(folder, config):
    if Path(folder, "run").exists():
        return tune.Tuner.restore(f"{folder}/run", "PPO", param_space=config).fit()
    stop = {"training_iteration": ITERATIONS}
    settings = tune.RunConfig("run", folder, stop=stop, callbacks=[Stop()], verbose=0)
    return tune.Tuner("PPO", param_space=config, run_config=settings).fit()


def main(folder, stack, *stages):
    global stage
    os.setpgid(0, 0)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    config = small_ppo(runners=0)
    if stack == "old":
        config.api_stack(False, False)
    ray.init(num_cpus=1, include_dashboard=False, object_store_memory=100 << 20)
    try:
        for stage in stages:  # noqa: B007
            (result,) = run(folder, config)
            assert not result.error, result.error
    finally:
        print("finally ran", flush=True)
