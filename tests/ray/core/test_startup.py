"""How Ray starts: slowly, twice, with a dead agent, lean, and without calling out."""

import os
from concurrent.futures import ThreadPoolExecutor

import pytest
from cluster import free_port, node, use_a_token
from scenarios.processes import run_python
from starting import assert_a_head_node_sends_nothing, in_agents, in_every_process
from training import raises

pytestmark = pytest.mark.environments("torch")

RUN_A_TASK = """
    import sys, ray
    ray.init(sys.argv[1], **({"num_cpus": 1} if sys.argv[1] == "local" else {}))
    task = ray.remote(lambda: __import__("os").environ["SEEN"])
    # A runtime environment goes through one of the agents.
    assert ray.get(task.options(runtime_env={"env_vars": {"SEEN": "yes"}}).remote()) == "yes"
"""

COUNT_API_SERVERS = """
    import sys, ray, psutil
    from ray.dashboard.utils import ray_address_to_api_server_url

    address, head, expected = sys.argv[1:]
    commands = [" ".join(child.cmdline()) for child in psutil.Process(int(head)).children()]
    servers = sum("dashboard.py" in command for command in commands)
    assert servers == int(expected), f"{servers} API servers are running"
    assert ray.init(address).address_info["webui_url"] == ""
    assert ray_address_to_api_server_url(address) == "http://127.0.0.1:8265"
"""

ON_ONE_CPU = """
    import os, ray

    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    ray.init("local", include_dashboard=False, object_store_memory=100 << 20)
    counted = ray.cluster_resources()["CPU"]
    assert counted == 1, f"Ray counts {counted:g} CPUs and may use 1"

    # A container's quota lowers the count, and never raises it.
    for quota, expected in ((64, 1), (0.5, 0.5)):
        ray._private.utils._get_docker_cpus = lambda: quota
        assert ray._private.utils.get_num_cpus(truncate=False) == expected
"""


def test_slow_agents():
    """Through ray.init() and `ray start` at once, so two clusters share the machine."""
    use_a_token()
    port = free_port()
    with in_agents("time.sleep(45)") as variables, ThreadPoolExecutor() as background:
        through_init = background.submit(run_python, RUN_A_TASK, "local", **variables)
        with node("--head", f"--port={port}", **variables):
            run_python(RUN_A_TASK, f"127.0.0.1:{port}")
        through_init.result()


def test_a_dead_agent_is_reported_without_waiting_for_the_time_limit():
    for script in ("dashboard/agent.py", "agent/main.py"):
        with in_agents("os._exit(1)", (script,)) as variables, raises("agents died"):
            run_python(RUN_A_TASK, "local", **variables)


def test_a_stuck_agent_names_the_time_limit():
    with in_agents("time.sleep(20)") as variables, raises("raise RAY_AGENT_START_TIMEOUT_S"):
        run_python(RUN_A_TASK, "local", RAY_AGENT_START_TIMEOUT_S="1", **variables)


@pytest.mark.slow
def test_quiet_network():
    assert_a_head_node_sends_nothing()


def test_no_idle_api_server():
    use_a_token()
    for usage_stats, servers in (("0", 0), ("1", 1)):
        port = free_port()
        # Stats that are on would ask metadata servers, so no request may leave a process.
        with (
            in_every_process("import http.client as c; del c.HTTPConnection.putrequest") as path,
            node("--head", f"--port={port}", RAY_USAGE_STATS_ENABLED=usage_stats, **path) as head,
        ):
            run_python(COUNT_API_SERVERS, f"127.0.0.1:{port}", str(head.pid), str(servers))


@pytest.mark.only_on("linux", reason="It sets the CPUs that a process may use.")
def test_counts_the_cpus_that_it_may_use():
    if os.cpu_count() == 1:
        pytest.skip("This machine has one CPU, so there is none to take away")
    run_python(ON_ONE_CPU)


def test_ray_starts_without_dev_shm():
    if "RAY_FEEDSTOCK_ISOLATED" not in os.environ:
        pytest.skip("Hiding /dev/shm needs unprivileged user namespaces.")
    run_python("""
        import ctypes, os, pathlib, tempfile

        libc, NEW_MOUNTS, BIND_ALL = ctypes.CDLL(None), 0x20000, 0x5000
        assert libc.unshare(NEW_MOUNTS) == 0
        dev = pathlib.Path(tempfile.mkdtemp())
        for device in ("null", "zero", "random", "urandom"):
            (dev / device).touch()
            source = f"/dev/{device}".encode()
            assert libc.mount(source, bytes(dev / device), None, BIND_ALL, None) == 0
        (dev / "fd").symlink_to("/proc/self/fd")
        assert libc.mount(bytes(dev), b"/dev", None, BIND_ALL, None) == 0
        assert not os.path.exists("/dev/shm")

        import numpy, ray

        ray.init("local", num_cpus=1, include_dashboard=False)
        assert ray.get(ray.remote(lambda a: a.sum()).remote(ray.put(numpy.ones(10**6)))) == 10**6
    """)
