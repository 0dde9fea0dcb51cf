"""Ray Client's proxy starts a server for every client."""

import ray  # It brings its own psutil.

# isort: split
import psutil
import pytest
from cluster import free_port, node, use_a_token

pytestmark = pytest.mark.environments("dashboard")


def test_clients_connect_one_after_another():
    use_a_token()
    port = free_port()
    options = (f"--port={free_port()}", f"--ray-client-server-port={port}")
    with node("--head", "--include-dashboard=false", *options) as head:
        # The fault strikes only now and then, so its cause is checked too.
        children = psutil.Process(head.pid).children()
        (proxy,) = (child for child in children if "--mode=proxy" in " ".join(child.cmdline()))
        setting = proxy.environ().get("GRPC_ENABLE_FORK_SUPPORT")
        assert setting == "0", "The proxy runs gRPC's fork handlers"
        for number in range(3):
            with ray.init(f"ray://127.0.0.1:{port}"):
                assert ray.get(ray.put(number)) == number
