"""Two clusters start at the same moment, and each runs a job through its own agent."""

import contextlib
import subprocess
from concurrent.futures import ThreadPoolExecutor

from cluster import RAY, free_port, node, use_a_token
from common import run_python
from starting import in_agents

PRINT_AGENT_PORT = """
    import sys, ray
    ray.init(sys.argv[1])
    print("agent port", ray.nodes()[0]["DashboardAgentListenPort"])
"""


def test_two_clusters_share_a_machine():
    use_a_token()
    clusters = [(free_port(), free_port()) for _ in range(2)]

    def start(ports):
        options = ("--head", f"--port={ports[0]}", f"--dashboard-port={ports[1]}")
        running.enter_context(node(*options, **slow_agents))

    # With slow agents, both nodes choose their ports before either listens.
    with in_agents("time.sleep(5)") as slow_agents, contextlib.ExitStack() as running:
        with ThreadPoolExecutor() as pool:
            list(pool.map(start, clusters))
        agent_ports = set()
        for port, dashboard in clusters:
            printed = run_python(PRINT_AGENT_PORT, f"127.0.0.1:{port}")
            agent_ports.add(int(printed.partition("agent port")[2].split()[0]))
            submit = [RAY, "job", "submit", f"--address=http://127.0.0.1:{dashboard}", "--"]
            job = subprocess.run([*submit, "printenv"], capture_output=True, text=True)
            assert job.returncode == 0, job.stdout + job.stderr
            assert f"RAY_ADDRESS=127.0.0.1:{port}" in job.stdout
    assert len(agent_ports) == 2
    assert 52365 in agent_ports
