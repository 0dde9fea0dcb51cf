"""The worker template of the aarch64 package, under qemu.

The environment holds ray-core alone, so the template forks plain actors in RLlib's place.
"""

import pytest
from support import run

from feedstock import ROOT, configs, emulation

FORKS = """
import os, platform, random, signal
import ray
from forking import ask, probe, templates, treat_probes_as_rllib
from small_runs import eventually

treat_probes_as_rllib(setattr, "wave")
ray.init(num_cpus=0, num_gpus=0, include_dashboard=False, object_store_memory=100 << 20)
first, second = probe(max_restarts=1, max_task_retries=1), probe()
assert ask(first) and ask(second), "the workers were not forked"
assert ask(first, platform.machine) == "aarch64"
assert ask(first, lambda: random.random()) != ask(second, lambda: random.random())

pid = ask(first, os.getpid)
os.kill(pid, signal.SIGKILL)
assert ask(first) and ask(first, os.getpid) != pid
assert len(templates()) == 1
ray.shutdown()
eventually(lambda: not templates(), seconds=15)
"""


@pytest.mark.slow
def test_workers_are_forked_on_aarch64(workshop):
    if obstacle := emulation.obstacle():
        pytest.skip(obstacle)
    config, prefix = configs.find("linux-aarch64", "3.13"), workshop.folder / "forking"
    workshop.installer(config).create(prefix, [workshop.package(config, "ray-core").spec])
    command = [prefix / "bin" / "python", "-c", FORKS]
    run(*emulation.emulated(command), cwd=ROOT / "tests" / "installed")
