"""Starts nodes with the `ray` command, and ends those very processes."""

import contextlib
import os
import secrets
import socket
import subprocess
import sys
import time
from pathlib import Path

RAY = Path(sys.prefix, "bin", "ray")


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def use_a_token():
    """`ray start` wants one. It lands in the home that isolated.py made."""
    subprocess.run([RAY, "get-auth-token", "--generate"], check=True, capture_output=True)


def wait_for(condition, seconds, process=None):
    deadline = time.monotonic() + seconds
    while not condition():
        assert process is None or process.poll() is None, "The node exited"
        assert time.monotonic() < deadline, f"Still waiting after {seconds} s"
        time.sleep(0.2)


@contextlib.contextmanager
def node(*options, ray=RAY, **variables):
    """Yields once the node is up."""
    log = Path.home() / f"node-{secrets.token_hex(4)}.log"
    command = [ray, "start", "--block", "--num-cpus=1", "--object-store-memory=100000000"]
    with log.open("w") as output:
        process = subprocess.Popen(
            [*command, *options],
            env={**os.environ, "PYTHONUNBUFFERED": "1", **variables},
            stdout=output,
            stderr=output,
        )
    try:
        try:
            wait_for(lambda: "Ray runtime started" in log.read_text(), 400, process)
        except AssertionError as error:
            raise AssertionError(f"{error}:\n{log.read_text()}") from None
        yield process
    finally:
        process.terminate()
        process.wait()
