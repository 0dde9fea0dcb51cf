"""A task, an actor and a large object, on conda's C++ runtime."""

import sys
from pathlib import Path

import ray


@ray.remote
def length(data):
    return len(data)


@ray.remote
class Counter:
    count = 0

    def add(self, amount):
        self.count += amount
        return self.count


def test_task_actor_and_large_object():
    ray.init(num_cpus=1, include_dashboard=False, object_store_memory=300 << 20)
    assert ray.get(length.remote("ray")) == 3
    assert ray.get(length.remote(ray.put(b"x" * 100_000_000))) == 100_000_000
    counter = Counter.remote()
    assert ray.get([counter.add.remote(2), counter.add.remote(3)]) == [2, 5]

    if sys.platform == "linux":
        (raylet,) = ray._private.worker.global_worker.node.all_processes["raylet"]
        for pid in ("self", raylet.process.pid):
            maps = Path(f"/proc/{pid}/maps").read_text()
            assert f"{Path(sys.prefix).resolve()}/lib/libstdc++" in maps, pid
