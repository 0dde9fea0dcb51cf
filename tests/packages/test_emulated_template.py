"""The worker template of the aarch64 package, under qemu.

The environment holds ray-core alone, so the template forks plain actors in RLlib's place.
"""

import pytest
from support import run

from feedstock import ROOT
from feedstock.bootstrap import configs
from feedstock.build import emulation

FORKS = """
import os, platform, random, signal, sys
from pathlib import Path
import ray
from forking import ask, probe, processes, treat_probes_as_rllib
from small_runs import eventually

def parent(actor):
    assert ask(actor, lambda: "wave" in sys.modules), "the worker was not forked"
    return ask(actor, os.getppid)

treat_probes_as_rllib(setattr, "wave")
ray.init(num_cpus=0, num_gpus=0, include_dashboard=False, object_store_memory=100 << 20)
first, second = probe(max_restarts=1, max_task_retries=1), probe()
template = parent(first)
# qemu keeps a process from changing its title.
assert "--template=" in Path(f"/proc/{template}/cmdline").read_text()
assert parent(second) == template
assert ask(first, platform.machine) == "aarch64"
assert ask(first, lambda: random.random()) != ask(second, lambda: random.random())

pid = ask(first, os.getpid)
os.kill(pid, signal.SIGKILL)
assert parent(first) == template and ask(first, os.getpid) != pid
ray.shutdown()
eventually(lambda: template not in processes(), seconds=15)
"""


@pytest.mark.slow
@pytest.mark.only_on("linux-64", reason="It runs ARM programs under qemu.")
def test_workers_are_forked_on_aarch64(workshop):
    if obstacle := emulation.obstacle():
        pytest.skip(obstacle)
    config, prefix = configs.find("linux-aarch64", "3.13"), workshop.folder / "forking"
    workshop.installer(config).create(prefix, [workshop.package(config, "ray-core").spec])
    command = [prefix / "bin" / "python", "-c", FORKS]
    run(*emulation.emulated(command), cwd=ROOT / "tests" / "kit")
