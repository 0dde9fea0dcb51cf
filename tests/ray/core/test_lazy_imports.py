"""What is deferred stays unloaded until used, and everything still works.

STOCK_RAY is a folder with the unpacked wheel.
"""

import json
import os
import re
from pathlib import Path

import pytest
from scenarios.processes import run_python

pytestmark = pytest.mark.environments("torch")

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
                cached = hasattr(type(value), "cache_info")  # A function under lru_cache.
                if inspect.isclass(value) or inspect.isfunction(value) or cached:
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


WRITE_COLUMNS = """
    import sys, numpy as np, pyarrow as pa, pyarrow.parquet as pq
    from ray.data._internal.object_extensions.arrow import ArrowPythonObjectArray
    from ray.data.extensions import ArrowTensorArray, ArrowTensorType

    first = ArrowTensorType((2, 2), pa.float32())
    table = pa.table({
        "fixed": ArrowTensorArray.from_numpy(np.arange(8.0).reshape(2, 2, 2)),
        "first": first.wrap_array(pa.array([[1, 2, 3, 4]] * 2, first.storage_type)),
        "ragged": ArrowTensorArray.from_numpy([np.ones((1, 2)), np.ones((3, 2))]),
        "objects": ArrowPythonObjectArray.from_objects([{1}, {2}]),
    })
    pq.write_table(table, sys.argv[1])
"""
READ_COLUMNS = """
    import {}
    import sys, numpy as np, pandas, pyarrow.parquet as pq

    print("LOADED", "ray.data" in sys.modules)
    frame = pandas.read_parquet(sys.argv[1], columns=["fixed", "first", "ragged"])
    print("READ", [np.asarray(cell).tolist() for cell in frame.iloc[1]], frame.dtypes.tolist(),
          [type(field.type) for field in pq.read_schema(sys.argv[1])])
"""


def test_ray_datas_columns_read_as_with_stock_ray(tmp_path):
    file = str(tmp_path / "columns.parquet")
    run_python(WRITE_COLUMNS, file)
    stock = run_python(READ_COLUMNS.format("ray.tune"), file, PYTHONPATH=os.environ["STOCK_RAY"])
    expected = re.search("READ .*", stock)[0]
    assert "[[4.0, 5.0], [6.0, 7.0]]" in expected
    for order in ("ray.tune", "pandas, ray.tune"):
        assert f"LOADED False\n{expected}" in run_python(READ_COLUMNS.format(order), file)
    assert expected in run_python(READ_COLUMNS.format("ray.data, ray.tune"), file)


def test_every_column_type_of_ray_data_is_forwarded():
    import ray
    from ray._distro.lazy_data_types import ARROW_TYPES

    code = "".join(file.read_text() for file in Path(ray.__path__[0], "data").rglob("*.py"))
    registered = set(re.findall(r"register_extension_type\((\w+)\(", code))
    assert registered == {name for _, name in ARROW_TYPES.values()}


def test_what_stock_rays_imports_set_up_is_there():
    run_python("""
        import sys, ray.tune, pyarrow
        assert "pyarrow.fs" not in sys.modules
        assert pyarrow.fs.LocalFileSystem().type_name == "local"

        import pandas
        dtype = pandas.api.types.pandas_dtype("python_object()")
        assert type(dtype).__name__ == "PythonObjectDtype"
    """)
