from recipe.repackage.lazy_imports import defer

SOURCE = """\
import os
import pandas as pd
import ray.data
from ray.data import (
    Dataset,
)

def f(frame: pd.DataFrame, n: int, é="é") -> dict[
    str, ray.data.Dataset
]:
    return isinstance(frame, Dataset)
"""


def test_imports_are_deferred_and_lines_stay_in_place():
    lines = defer(SOURCE).splitlines()
    compile("\n".join(lines), "deferred", "exec")
    assert lines[0] == "import os"
    assert lines[1].endswith("pd = _LazyModule('pandas')")
    assert lines[2] == "import ray"
    assert (
        lines[7]
        == """def f(frame: 'pd.DataFrame', n: int, é="é") -> ('dict[str, ray.data.Dataset]'"""
    )
    assert lines[10] == "    return isinstance(frame, _ray_data.Dataset)"
    assert lines[-1] == "_lazy_names(globals(), {'Dataset': 'ray.data'}, [])"


def test_other_imports_are_left_alone():
    source = "import pandas_extra\nfrom ray import dag\ndef f():\n    import pandas\n"
    assert defer(source) == source
