"""What the tests of the worker template share. Needs nothing but ray-core."""

import contextlib
import os
import shutil
import subprocess
from pathlib import Path

import pytest
import ray
from ray._distro.worker_template import marks

TEMPLATE = "ray::TEMPLATE"


def title(pid):
    return Path(f"/proc/{pid}/cmdline").read_text().partition("\0")[0].strip()


def is_template(pid):
    """By its name, as qemu keeps a process from changing its title."""
    return Path(f"/proc/{pid}/comm").read_text().strip() == TEMPLATE


def is_forked(_=None):
    return os.getppid() > 1 and is_template(os.getppid())


def processes():
    """The title of each living process, by pid. In isolated.py's namespaces, all are the test's."""
    found = {}
    for folder in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            if (folder / "stat").read_text().rpartition(")")[2].split()[0] != "Z":
                found[int(folder.name)] = title(folder.name)
    return found


def templates():
    """Those of this run. Without namespaces, /proc shows those of other runs too."""
    ours, found = f"RAY_TMPDIR={os.environ['RAY_TMPDIR']}".encode(), []
    for pid in processes():
        with contextlib.suppress(OSError):
            if is_template(pid) and ours in Path(f"/proc/{pid}/environ").read_bytes().split(b"\0"):
                found.append(pid)
    return found


class Probe:
    def call(self, function):
        return function()


class OwnProbe(Probe):
    pass


def treat_probes_as_rllib(set_attribute, *modules):
    """Has Probe forked from a template that imports `modules`, far sooner than RLlib."""
    set_attribute(marks, "_HELPERS", {f"{__name__}.Probe"})
    set_attribute(marks, "_plan", marks._Plan(helpers=True))
    set_attribute(marks, "_modules", lambda *_, **__: list(modules))


def probe(**options):
    return ray.remote(Probe).options(num_cpus=0, **options).remote()


def ask(actor, function=is_forked):
    return ray.get(actor.call.remote(function), timeout=300)


def cuda_driver(folder):
    """Compiles the stand-in. Returns it, and the file in which it records its calls."""
    if not shutil.which("cc"):
        pytest.skip("the stand-in for NVIDIA's driver needs a C compiler")
    library, calls = folder / "libcuda.so.1", folder / "calls"
    command = ["cc", "-shared", "-fPIC", "-Wl,-soname,libcuda.so.1", f'-DCALLS="{calls}"']
    subprocess.run(
        [*command, "-o", library, Path(__file__).parents[1] / "fakes/libcuda.c"], check=True
    )
    calls.touch()
    return library, calls
