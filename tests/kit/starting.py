"""Ways to disturb and to watch a starting node."""

import contextlib
import os
import tempfile
import textwrap
import time
from pathlib import Path

from cluster import free_port, node, use_a_token, wait_for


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


def assert_a_head_node_sends_nothing():
    use_a_token()
    (Path.home() / "ray_bootstrap_config.yaml").rename(Path.home() / "aside")
    calls = Path.home() / "calls"
    calls.touch()
    # Every HTTP request is noted and refused inside its process, so none is sent.
    intercept = f"""
        import http.client, os

        os.environ.pop("RAY_USAGE_STATS_ENABLED", None)  # As for a user who has set nothing.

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
                wait_for(lambda: "Usage reporting is" in log.read_text(), 120)
            time.sleep(2)  # With stats off, stock Ray sends a report right after that line.
    finally:
        (Path.home() / "aside").rename(Path.home() / "ray_bootstrap_config.yaml")
    assert not calls.read_text(), f"Ray tried to send:\n{calls.read_text()}"
