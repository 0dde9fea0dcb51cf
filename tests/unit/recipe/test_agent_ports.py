"""The choice of the agents' ports, on real sockets and with Ray's few names filled in."""

import importlib.util
import socket
import sys
from types import SimpleNamespace
from unittest.mock import Mock

import click
import pytest

from feedstock import RECIPE

HOST = "127.0.0.1"
LISTEN, RUNTIME_ENV = "dashboard_agent_listen_port", "runtime_env_agent_port"
NAMES = (RUNTIME_ENV, LISTEN, "metrics_agent_port", "metrics_export_port")


def free_port():
    with socket.create_server((HOST, 0)) as server:
        return server.getsockname()[1]


@pytest.fixture
def ray(monkeypatch):
    """What agent_ports.py takes from Ray. `reported` holds what the agents have written."""
    ray = SimpleNamespace(default=free_port(), reported={}, missing_dependency=None)

    def wait_for_persisted_port(folder, node, name, timeout_ms):
        if name not in ray.reported:
            raise RuntimeError
        return ray.reported[name]

    constants = SimpleNamespace(
        DEFAULT_DASHBOARD_AGENT_LISTEN_PORT=ray.default,
        PROCESS_TYPE_RAYLET="raylet",
        env_integer=lambda name, default: 0,
    )
    utils = SimpleNamespace(get_dashboard_dependency_error=lambda: ray.missing_dependency)
    raylet = SimpleNamespace(
        DASHBOARD_AGENT_LISTEN_PORT_NAME=LISTEN,
        RUNTIME_ENV_AGENT_PORT_NAME=RUNTIME_ENV,
        wait_for_persisted_port=wait_for_persisted_port,
    )
    private = SimpleNamespace(ray_constants=constants, utils=utils)
    monkeypatch.setitem(sys.modules, "ray._private", private)
    monkeypatch.setitem(sys.modules, "ray._raylet", raylet)
    return ray


@pytest.fixture
def ports(ray):
    file = RECIPE / "src/ray-core/ray/_distro/agent_ports.py"
    spec = importlib.util.spec_from_file_location("agent_ports", file)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    module._RELEASE_SECONDS = 0
    yield module
    for claim in module._claims.values():
        claim.close()


def params(ray, reserved=(), **named):
    given = {**dict.fromkeys(NAMES, 0), LISTEN: ray.default, **named}
    return SimpleNamespace(node_ip_address=HOST, reserved_ports=set(reserved), **given)


def started(chosen, raylet_status=None):
    node = Mock(_agent_ports=chosen, **{"get_logs_dir_path.return_value": "logs"})
    node.all_processes = {"raylet": [Mock(**{"process.poll.return_value": raylet_status})]}
    return node


def test_chosen_ports_avoid_the_reserved_ones_and_can_be_listened_on(ray, ports):
    chosen = ports.choose(params(ray, reserved=range(20000, 32700)))
    for port in chosen.values():
        socket.create_server((HOST, port)).close()
    assert chosen.pop(LISTEN) == ray.default
    assert len(set(chosen.values()) & set(range(32700, 32768))) == 3


def test_two_nodes_that_are_still_loading_never_share_a_port(ray, ports):
    first, second = ports.choose(params(ray)), ports.choose(params(ray))
    assert len({*first.values(), *second.values()}) == 8


@pytest.mark.parametrize("name", NAMES)
def test_a_named_port_is_used_or_refused(ray, ports, name):
    port = free_port()
    with socket.create_server((HOST, port)), pytest.raises(ports.PortInUse, match=f"{port} is in"):
        ports.choose(params(ray, **{name: port}))
    assert not ports._claims
    assert ports.choose(params(ray, **{name: port}))[name] == port
    with pytest.raises(ports.PortInUse):
        ports.choose(params(ray, **{name: port}))


def test_the_default_port_moves_unless_the_user_typed_it(ray, ports):
    @click.command()
    @click.option("--dashboard-agent-listen-port", default=ray.default)
    def start(**named):
        return ports.choose(params(ray, **named))[LISTEN]

    with socket.create_server((HOST, ray.default)):
        assert start([], standalone_mode=False) in range(20000, 32768)
        with pytest.raises(ports.PortInUse, match="give --dashboard-agent-listen-port another"):
            start([f"--dashboard-agent-listen-port={ray.default}"], standalone_mode=False)


def test_an_earlier_nodes_closed_connection_does_not_move_a_port(ray, ports):
    address = (HOST, ray.default)
    with socket.create_server(address) as server, socket.create_connection(address):
        server.accept()[0].close()
    assert ports.choose(params(ray))[LISTEN] == ray.default


def test_without_the_dashboard_only_one_port_is_advertised(ray, ports):
    ray.missing_dependency = ImportError()
    chosen = ports.choose(params(ray))
    assert [name for name, port in chosen.items() if port != -1] == [RUNTIME_ENV]


def test_a_started_node_gives_its_claims_up(ray, ports):
    ray.reported = ports.choose(params(ray))
    node = started(ray.reported)
    ports.wait_until_listening(node)
    node.kill_all_processes.assert_not_called()
    assert ports.choose(params(ray))[LISTEN] == ray.default


@pytest.mark.parametrize(
    ("listen_report", "raylet_status", "message"),
    [
        ({LISTEN: -1}, None, "could not listen on port"),
        ({}, 1, "agents died"),
        ({}, None, "raise RAY_AGENT_START_TIMEOUT_S"),
    ],
)
def test_a_failed_start_stops_the_node(ray, ports, listen_report, raylet_status, message):
    chosen = ports.choose(params(ray))
    ray.reported = {RUNTIME_ENV: chosen[RUNTIME_ENV], **listen_report}
    node = started(chosen, raylet_status)
    with pytest.raises(Exception, match=message):
        ports.wait_until_listening(node)
    node.kill_all_processes.assert_called_once()
    assert not ports._claims
