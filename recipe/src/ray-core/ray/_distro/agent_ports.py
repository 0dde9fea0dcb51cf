"""Lets a node start however long its agents take to load.

Raylet waits only 15 s for an agent to report its port, and not at all for a port it
was told. So the ports are chosen here, and the waiting is done here.
"""

from __future__ import annotations

import contextlib
import errno
import logging
import os
import random
import socket
import time
from typing import Any

import click
from ray._private import ray_constants, utils
from ray._raylet import (
    DASHBOARD_AGENT_LISTEN_PORT_NAME,
    RUNTIME_ENV_AGENT_PORT_NAME,
    wait_for_persisted_port,
)

logger = logging.getLogger(__name__)

START_TIMEOUT_VARIABLE = "RAY_AGENT_START_TIMEOUT_S"

# Each port's name in `RayParams`, and its option of `ray start`.
_OPTIONS = {
    "runtime_env_agent_port": "--runtime-env-agent-port",
    "dashboard_agent_listen_port": "--dashboard-agent-listen-port",
    "metrics_agent_port": "--dashboard-agent-grpc-port",
    "metrics_export_port": "--metrics-export-port",
}
# Above Ray's worker ports and below the ephemeral ports of Linux and macOS, so that
# no connection takes a chosen port while its agent loads.
_CANDIDATES = range(20000, 32768)
_NOT_IN_USE = -1
# The agents of a node that was just stopped outlive it by a moment.
_RELEASE_SECONDS = 10

# UDP sockets on the numbers of the chosen TCP ports. They keep other starting nodes off
# those numbers, leave the agents free to listen there, and end with this process.
_claims: dict[int, contextlib.ExitStack] = {}


class PortInUse(click.ClickException):
    """A click error, so that `ray start` prints it without a traceback."""


def choose(params: Any) -> dict[str, int]:
    """Returns the agents' ports for `start_raylet`. A named port is used or refused."""
    ports = dict.fromkeys(_OPTIONS, _NOT_IN_USE)
    # Without the dashboard's dependencies, its agent listens nowhere.
    minimal = utils.get_dashboard_dependency_error() is not None
    try:
        for name in ["runtime_env_agent_port"] if minimal else _OPTIONS:
            ports[name] = _choose_one(name, params)
    except PortInUse:
        _release(ports)
        raise
    return ports


def _choose_one(name: str, params: Any) -> int:
    wanted: int | None = getattr(params, name)
    host = params.node_ip_address
    if wanted and not _is_default(name, wanted):
        deadline = time.monotonic() + _RELEASE_SECONDS
        while not _claim(wanted, {host}):
            if time.monotonic() > deadline:
                raise PortInUse(
                    f"Port {wanted} is in use on {host}, or needs privileges. Stop what "
                    f"uses it, or give {_OPTIONS[name]} another port."
                )
            time.sleep(0.1)
        return wanted

    hosts = {host, "::1" if ":" in host else "127.0.0.1"}
    if wanted and _claim(wanted, hosts):
        return wanted
    # Not the `random` module's own generator, which the user may have seeded.
    shuffled = random.Random().sample(_CANDIDATES, len(_CANDIDATES))
    # `reserved_ports` holds the workers' ports and every named one.
    port = next((p for p in shuffled if p not in params.reserved_ports and _claim(p, hosts)), 0)
    if wanted:
        logger.info(f"Port {wanted} is in use, so this node's dashboard agent takes {port}.")
    return port  # With 0 the agent chooses, and raylet waits for it.


def _is_default(name: str, port: int) -> bool:
    """Whether `port` is Ray's own default, and not the same number typed by the user."""
    if name != "dashboard_agent_listen_port":
        return False
    command = click.get_current_context(silent=True)
    source = command.get_parameter_source(name) if command else None
    typed = source is not None and source.name != "DEFAULT"
    return port == ray_constants.DEFAULT_DASHBOARD_AGENT_LISTEN_PORT and not typed


def _claim(port: int, hosts: set[str]) -> bool:
    with contextlib.ExitStack() as claim:
        for host in hosts:
            family = socket.AF_INET6 if ":" in host else socket.AF_INET
            try:
                claim.enter_context(socket.socket(family, socket.SOCK_DGRAM)).bind((host, port))
                with socket.socket(family) as trial:
                    # As the agents do, so that an earlier node's closed connections do not count.
                    trial.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
                    trial.bind((host, port))
            except OSError as error:
                # Any other fault is the address's, which the agent reports.
                if error.errno in (errno.EADDRINUSE, errno.EACCES):
                    return False
        _claims.setdefault(port, contextlib.ExitStack()).push(claim.pop_all())
    return True


def _release(ports: dict[str, int]) -> None:
    for port in _claims.keys() & set(ports.values()):
        _claims.pop(port).close()


def wait_until_listening(node: Any) -> None:
    """Returns once both agents listen where the node says. Otherwise stops it, and raises."""
    try:
        _wait(node)
    except Exception:
        node.kill_all_processes(check_alive=False, allow_graceful=True)
        raise
    finally:
        _release(node._agent_ports)


def _wait(node: Any) -> None:
    # Raylet exits when an agent does.
    raylet = node.all_processes[ray_constants.PROCESS_TYPE_RAYLET][0].process
    timeout = ray_constants.env_integer(START_TIMEOUT_VARIABLE, 300)
    deadline = time.monotonic() + timeout
    logs = os.path.join(node.get_logs_dir_path(), "{raylet,*_agent}.*")
    for name, report in (
        ("runtime_env_agent_port", RUNTIME_ENV_AGENT_PORT_NAME),
        ("dashboard_agent_listen_port", DASHBOARD_AGENT_LISTEN_PORT_NAME),
    ):
        while (reported := _reported_port(node, report)) is None:
            if raylet.poll() is not None:
                raise RuntimeError(f"Raylet or one of its agents died while starting. See {logs}")
            if time.monotonic() > deadline:
                raise RuntimeError(
                    f"Ray's agents did not start within {timeout} s. On a slow "
                    f"machine, raise {START_TIMEOUT_VARIABLE}. See {logs}"
                )
            time.sleep(0.02)
        # The dashboard's agent lives on when it cannot listen.
        if node._agent_ports[name] not in (0, reported):
            raise PortInUse(
                f"Ray's agent could not listen on port {node._agent_ports[name]}. Give "
                f"{_OPTIONS[name]} a free port. See {logs}"
            )


def _reported_port(node: Any, name: str) -> int | None:
    try:
        port: int = wait_for_persisted_port(
            node.get_session_dir_path(), node._node_id, name, timeout_ms=0
        )
    except RuntimeError:
        return None
    return port
