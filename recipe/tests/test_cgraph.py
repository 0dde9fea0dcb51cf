"""A compiled graph runs on the CPU."""

import ray
from ray.dag import InputNode


@ray.remote
class Doubler:
    def double(self, number):
        return 2 * number


def test_a_compiled_graph_answers():
    ray.init(num_cpus=1, include_dashboard=False, object_store_memory=100 << 20)
    doubler = Doubler.remote()
    with InputNode() as number:
        graph = doubler.double.bind(number).experimental_compile()
    assert ray.get(graph.execute(21), timeout=60) == 42
    graph.teardown()
    ray.shutdown()
