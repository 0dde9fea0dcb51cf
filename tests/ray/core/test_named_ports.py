"""A port that the user names is used or refused."""

import http.client
import socket
import subprocess

import pytest
from cluster import RAY, free_port, node, use_a_token

pytestmark = [
    pytest.mark.environments("dashboard"),
    pytest.mark.only_on("linux", reason="A fixed port takes a network namespace."),
]

# Ray's default, which is easily taken for no choice at all.
PORT = 52365
NAMED = ("--head", "--include-dashboard=false", f"--dashboard-agent-listen-port={PORT}")


def test_a_taken_port_is_refused():
    use_a_token()
    with socket.create_server(("127.0.0.1", PORT)):
        command = [RAY, "start", "--block", f"--port={free_port()}", *NAMED]
        start = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert start.returncode == 1
    assert f"Port {PORT} is in use" in start.stderr
    assert "Traceback" not in start.stderr


@pytest.mark.slow
def test_a_restarted_node_listens_on_its_port_again():
    use_a_token()
    for _ in range(2):
        # Open while the node stops, as a supervisor's is, so that the port lingers.
        supervisor = http.client.HTTPConnection("127.0.0.1", PORT)
        with node(f"--port={free_port()}", *NAMED):
            supervisor.request("GET", "/api/local_raylet_healthz")
            assert supervisor.getresponse().read() == b"success"
        assert supervisor.sock.recv(1) == b""
        supervisor.close()
