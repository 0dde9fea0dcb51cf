"""A deployment answers over HTTP."""

import requests
from cluster import free_port
from ray import serve
from training import start_ray


@serve.deployment
class Greeter:
    def __call__(self, request):
        return f"Hello, {request.query_params['name']}"


def test_deployment_answers():
    start_ray(cpus=2)
    port = free_port()
    serve.start(http_options={"port": port})
    serve.run(Greeter.bind())
    assert requests.get(f"http://127.0.0.1:{port}/?name=ARM", timeout=60).text == "Hello, ARM"
    serve.shutdown()
