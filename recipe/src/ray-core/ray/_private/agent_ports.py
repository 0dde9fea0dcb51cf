"""Lets a node start however long its agents take to load.

Raylet waits only 15 s for an agent to report its port, and not at all for a port it
was told. So the ports are chosen here, and the waiting is done here.
"""

from __future__ import annotations

import os
import random
import socket
import time
from typing import Any

from ray._private import ray_constants, utils
from ray._raylet import (
    DASHBOARD_AGENT_LISTEN_PORT_NAME,
    RUNTIME_ENV_AGENT_PORT_NAME,
    wait_for_persisted_port,
)

START_TIMEOUT_VARIABLE = "RAY_AGENT_START_TIMEOUT_S"

# Above Ray's worker ports and below the ephemeral ports of Linux and macOS, so that
# no connection takes a chosen port while its agent loads.
_CANDIDATES = range(20000, 32768)
_NOT_IN_USE = -1


def choose(params: Any) -> dict[str, int]:
    """Returns the agents' ports for `start_raylet`, keeping those the user set."""
    taken = set(params.reserved_ports)
    taken.update(range(params.min_worker_port or 0, (params.max_worker_port or 0) + 1))
    taken.update(int(p) for p in (params.worker_port_list or "").split(",") if p)
    # Not the `random` module's own generator, which the user may have seeded.
    shuffled = random.SystemRandom()

    def free_port() -> int:
        for _ in range(1000):
            port = shuffled.choice(_CANDIDATES)
            if port not in taken and _is_free(port):
                taken.add(port)
                return port
        return 0  # The agent chooses, and raylet waits for it.

    minimal = utils.get_dashboard_dependency_error() is not None
    ports = {"runtime_env_agent_port": params.runtime_env_agent_port or free_port()}
    for name in ("metrics_agent_port", "metrics_export_port"):
        ports[name] = getattr(params, name) or (_NOT_IN_USE if minimal else free_port())

    listen = params.dashboard_agent_listen_port
    if minimal:
        listen = _NOT_IN_USE
    elif not listen or (
        # Another node on this machine has the default.
        listen == ray_constants.DEFAULT_DASHBOARD_AGENT_LISTEN_PORT and not _is_free(listen)
    ):
        listen = free_port()
    return {**ports, "dashboard_agent_listen_port": listen}


def wait_until_listening(node: Any) -> None:
    """Returns once both agents are up. Raises as soon as either has died."""
    # Raylet exits when an agent does.
    raylet = node.all_processes[ray_constants.PROCESS_TYPE_RAYLET][0].process
    timeout = ray_constants.env_integer(START_TIMEOUT_VARIABLE, 300)
    deadline = time.monotonic() + timeout
    logs = os.path.join(node.get_logs_dir_path(), "{raylet,*_agent}.*")
    for name in (RUNTIME_ENV_AGENT_PORT_NAME, DASHBOARD_AGENT_LISTEN_PORT_NAME):
        while _reported_port(node, name) is None:
            if raylet.poll() is not None:
                raise RuntimeError(f"Raylet or one of its agents died while starting. See {logs}")
            if time.monotonic() > deadline:
                raise RuntimeError(
                    f"Ray's agents did not start within {timeout} s. On a slow "
                    f"machine, raise {START_TIMEOUT_VARIABLE}. See {logs}"
                )
            time.sleep(0.02)


def _reported_port(node: Any, name: str) -> int | None:
    try:
        port: int = wait_for_persisted_port(
            node.get_session_dir_path(), node._node_id, name, timeout_ms=0
        )
    except RuntimeError:
        return None
    return port


def _is_free(port: int) -> bool:
    with socket.socket() as probe:
        try:
            probe.bind(("", port))
        except OSError:
            return False
    return True
