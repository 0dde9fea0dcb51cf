"""A linux-64 head and an emulated aarch64 node form one cluster."""

import pytest
from support import run

from feedstock import RECIPE
from feedstock.bootstrap import configs
from feedstock.build import emulation

CLUSTER = """
import platform, sys
import ray
from cluster import free_port, node, use_a_token

use_a_token()
port = free_port()
address = f"127.0.0.1:{port}"
# isolated.py forbids a second node; its namespace still has nothing but loopback.
joining = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "1"}
with (
    node("--head", f"--port={port}", '--resources={"workstation": 1}'),
    node(f"--address={address}", '--resources={"robot": 1}', ray=sys.argv[1], **joining),
):
    ray.init(address)
    machine = ray.remote(lambda: platform.machine())
    places = [machine.options(resources={name: 1}).remote() for name in ("workstation", "robot")]
    assert ray.get(places) == ["x86_64", "aarch64"]
    ray.shutdown()
"""


@pytest.mark.slow
@pytest.mark.only_on("linux-64", reason="It runs ARM programs under qemu.")
def test_a_task_runs_on_each_node(workshop, host_build):
    if obstacle := emulation.obstacle():
        pytest.skip(obstacle)
    head, robot = workshop.folder / "head", workshop.folder / "robot"
    # Ray wants the very same Python release on every node.
    for prefix, platform in ((robot, "linux-aarch64"), (head, "linux-64")):
        config = configs.find(platform, "3.13")
        core = workshop.package(config, "ray-core")
        pythons = [f.name.split("-")[1] for f in robot.glob("conda-meta/python-3*.json")]
        workshop.installer(config).create(prefix, [core.spec, *(f"python={v}" for v in pythons)])
    command = [head / "bin" / "python", "-c", CLUSTER, robot / "bin" / "ray"]
    run(*emulation.emulated(command), cwd=RECIPE / "tests")
