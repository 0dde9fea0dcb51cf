"""Two clusters start at the same moment, and each runs a job through its own agent."""

import contextlib
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from cluster import RAY, free_port, node, use_a_token
from starting import in_agents

pytestmark = [
    pytest.mark.environments("dashboard"),
    pytest.mark.only_on("linux", reason="A fixed port takes a network namespace."),
]

JOB = """
import ray
address = ray.init().address_info["gcs_address"]
print("cluster", address, "agent", ray.nodes()[0]["DashboardAgentListenPort"])
"""


@pytest.mark.slow
def test_two_clusters_share_a_machine(tmp_path):
    use_a_token()
    (tmp_path / "job.py").write_text(JOB)
    ports, dashboards = [free_port(), free_port()], [free_port(), free_port()]

    def agent_port_seen_by_a_job(port, dashboard):
        options = ("--head", f"--port={port}", f"--dashboard-port={dashboard}")
        # A job's script joins the cluster that was last recorded in its temporary folder.
        own_folder = f"--temp-dir={Path.home()}/{port}"
        running.enter_context(node(*options, own_folder, **slow_agents))
        submit = [RAY, "job", "submit", f"--address=http://127.0.0.1:{dashboard}", "--"]
        job = subprocess.run(
            [*submit, sys.executable, tmp_path / "job.py"], capture_output=True, text=True
        )
        said = re.search(rf"cluster 127.0.0.1:{port} agent (\d+)", job.stdout)
        assert job.returncode == 0 and said, job.stdout + job.stderr
        return int(said[1])

    # With slow agents, both nodes choose their ports before either listens.
    with (
        in_agents("time.sleep(5)") as slow_agents,
        contextlib.ExitStack() as running,
        ThreadPoolExecutor() as pool,
    ):
        agent_ports = set(pool.map(agent_port_seen_by_a_job, ports, dashboards))
    assert len(agent_ports) == 2
    assert 52365 in agent_ports
