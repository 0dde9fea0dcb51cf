"""A round trip through Ray Client, with conda's own grpcio and protobuf."""

import ray
from cluster import free_port, node, use_a_token


def test_round_trip():
    use_a_token()
    port = free_port()
    with node("--head", f"--port={free_port()}", f"--ray-client-server-port={port}"):
        ray.init(f"ray://127.0.0.1:{port}")
        assert ray.util.client.ray.is_connected()
        doubled = ray.remote(lambda numbers: [2 * n for n in numbers])
        assert ray.get(doubled.remote(ray.put([1, 2, 3]))) == [2, 4, 6]
        ray.shutdown()
