"""What is deferred stays unloaded until used, and everything still works.

STOCK_RAY is a folder with the unpacked wheel.
"""

import json
import os

import pytest
from common import run_python

HEAVY = "[m for m in ('pandas', 'pyarrow', 'ray.data') if m in sys.modules]"

LIST_NAMES = """
    import importlib, inspect, json, pkgutil, sys, typing, warnings
    warnings.simplefilter("ignore")

    def hints_resolve(value):
        try:
            typing.get_type_hints(value)
        except Exception:
            return False
        return True

    names = []
    for package in ("ray.air", "ray.train", "ray.tune", "ray.rllib"):
        path = importlib.import_module(package).__path__
        found = pkgutil.walk_packages(path, package + ".", onerror=lambda _: None)
        for name in [package, *(module.name for module in found)]:
            if ".examples" in name or ".tests" in name:
                continue
            try:
                module = importlib.import_module(name)
            except Exception:
                continue  # It needs a library that this environment lacks.
            for attribute in dir(module):
                value = getattr(module, attribute)
                if attribute.startswith("_"):
                    continue
                names.append(f"{name}.{attribute}")
                if inspect.isclass(value) or inspect.isfunction(value):
                    names.append(f"{name}.{attribute} from {value.__module__}")
                    if value.__module__ == name:
                        members = {"": value, **vars(value)}
                        names += [
                            f"hints of {name}.{attribute}.{key}"
                            for key, member in members.items()
                            if callable(member) and hints_resolve(member)
                        ]
    print("NAMES", json.dumps(names))
"""


def test_lean_import():
    run_python(f"""
        import sys
        from ray.rllib.algorithms.ppo import PPOConfig
        assert not {HEAVY}, f"importing PPO loaded {{{HEAVY}}}"

        config = PPOConfig().environment("CartPole-v1").env_runners(num_env_runners=1)
        algorithm = config.training(train_batch_size=128, num_epochs=1).build_algo()
        algorithm.train()
        _, in_runner = algorithm.env_runner_group.foreach_env_runner(lambda _: {HEAVY})
        assert not in_runner, in_runner
    """)


def test_every_name_of_stock_ray_is_there():
    def names(**variables):
        output = run_python(LIST_NAMES, **variables)
        return set(json.loads(output.partition("NAMES ")[2].splitlines()[0]))

    stock = names(PYTHONPATH=os.environ["STOCK_RAY"])
    assert "ray.train.DatasetCheckpointConfig from ray.train" in stock
    assert not (lost := stock - names()), sorted(lost)


@pytest.mark.slow
def test_any_package_can_be_imported_first():
    for first in ("air", "data", "train", "tune", "train.v2.api.result", "tune.analysis"):
        run_python(f"""
            import ray.{first}
            from ray.train import *
            from ray.tune import *
            import ray.data
            assert DatasetCheckpointConfig is ray.data.checkpoint.interfaces.DatasetCheckpointConfig
        """)


def test_arrow_slices_still_travel_small():
    """Arrow's own pickle would copy the whole table along with a slice of it."""
    run_python("""
        import ray
        ray.init(num_cpus=1)
        ray.get(ray.put("the serializers are set up by now"))

        def slice_size(rows):
            import pyarrow
            table = pyarrow.table({"n": range(1_000_000)})
            return len(ray.cloudpickle.dumps(table.slice(0, rows)))

        assert slice_size(10) < 10_000
        assert ray.get(ray.remote(slice_size).remote(10)) < 10_000
    """)
