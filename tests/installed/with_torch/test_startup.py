"""How Ray starts: slowly, twice, with a dead agent, lean, and without calling out."""

import contextlib
import os
import tempfile
import textwrap
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from cluster import free_port, node, use_a_token, wait_for
from common import run_python
from training import raises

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


@contextlib.contextmanager
def in_every_process(code):
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "sitecustomize.py").write_text(textwrap.dedent(code))
        yield {"PYTHONPATH": os.pathsep.join([folder, os.environ["PYTHONPATH"]])}


def in_agents(statement, scripts=("dashboard/agent.py", "agent/main.py")):
    return in_every_process(f"""
        import os, sys, time
        if any(argument.endswith({scripts!r}) for argument in sys.orig_argv):
            {statement}
    """)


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


def test_quiet_network():
    use_a_token()
    (Path.home() / "ray_bootstrap_config.yaml").rename(Path.home() / "aside")
    calls = Path.home() / "calls"
    calls.touch()
    # Every HTTP request is noted and refused inside its process, so none is sent.
    intercept = f"""
        import http.client

        def refuse(connection, method, url, *_, **__):
            with open({str(calls)!r}, "a") as file:
                print(method, connection.host, url, file=file)
            raise ConnectionRefusedError

        http.client.HTTPConnection.putrequest = refuse
    """
    temp = tempfile.mkdtemp(dir=Path.home())
    log = Path(temp, "session_latest/logs/dashboard.log")
    options = ("--head", f"--port={free_port()}", f"--temp-dir={temp}")
    try:
        with in_every_process(intercept) as variables, node(*options, **variables):
            if log.exists():  # Ours starts that server only with ray-default.
                wait_for(lambda: "reporting is disabled" in log.read_text(), 120)
            time.sleep(2)  # Stock Ray sends its report right after that line.
    finally:
        (Path.home() / "aside").rename(Path.home() / "ray_bootstrap_config.yaml")
    assert not calls.read_text(), f"Ray tried to send:\n{calls.read_text()}"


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
