"""The import rewriter and its placeholders, on a small package in pandas's place."""

import importlib
import sys
import typing
from unittest import mock

import pytest

from feedstock import RECIPE
from recipe.repackage.lazy_imports import defer, defer_in


@pytest.fixture
def load(tmp_path, monkeypatch):
    (tmp_path / "pandas").mkdir()
    (tmp_path / "pandas/__init__.py").write_text("class Series: pass\ndef read_csv(): return 1")
    (tmp_path / "pandas/api.py").write_text("value = 2")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.syspath_prepend(RECIPE / "src" / "ray-core")

    def load(source):
        for name in ("pandas", "pandas.api", "subject"):
            sys.modules.pop(name, None)
        (tmp_path / "subject.py").write_text(source, "utf-8")
        importlib.invalidate_caches()
        return importlib.import_module("subject")

    with mock.patch.dict(sys.modules), mock.patch.object(sys, "dont_write_bytecode", True):
        yield load


SOURCE = """\
import pandas as pd
from pandas import (
    Series, read_csv,
)

def f(frame: pd.Series, é="é") -> dict[
    str, Series
]:
    return read_csv()
"""


def test_imports_wait_for_their_first_use_and_lines_stay_in_place(load):
    module = load(defer(SOURCE))
    assert "pandas" not in sys.modules
    assert module.f.__code__.co_firstlineno == 6
    assert module.f(None) == 1
    series = sys.modules["pandas"].Series
    assert typing.get_type_hints(module.f) == {"frame": series, "return": dict[str, series]}
    assert module.Series is series


def test_a_deferred_name_can_be_mocked_and_star_imported(load):
    module = load(defer(SOURCE))
    with mock.patch("subject.read_csv", lambda: 5):
        assert module.f(None) == 5
    assert module.f(None) == 1
    imported = {}
    exec("from subject import *", imported)
    assert imported.keys() - {"__builtins__"} == {"pd", "Series", "read_csv", "f"}


@pytest.mark.parametrize(
    "code",
    [
        "def f(read_csv=3): return read_csv",
        "def f():\n read_csv = 3\n return read_csv",
        "def f(): return [read_csv for read_csv in (3, 4)]",
        "f = lambda read_csv=3: read_csv",
        "class C:\n read_csv = 3\n x = read_csv\ndef f(): return C.x",
        "def f():\n def read_csv(): return 3\n return read_csv()",
        "def f():\n from os import getpid as read_csv\n return read_csv.__name__",
        "def f():\n try: 1 / 0\n except Exception as read_csv: return str(read_csv)",
        "def f():\n global read_csv\n read_csv = 3\n return read_csv",
        "def f():\n match 3:\n  case read_csv: return read_csv",
        "def f():\n match Series():\n  case Series(): return 3",
        "read_csv = 3\ndef f(): return read_csv",
        "def read_csv(): return 3\ndef f(): return read_csv()",
        "del read_csv\ndef f(): return hasattr(__import__('subject'), 'read_csv')",
        "def f(): return f'{read_csv()!r} {Series.__name__=}'",
        "def f(): return globals()['read_csv']()",
        "def __getattr__(name): return 3\ndef f(): return __import__('subject').anything",
        "def g(x: 'Series'): pass\ndef f(): return str(__import__('typing').get_type_hints(g))",
        "Series.__module__ = 'elsewhere'\ndef f(): return Series.__module__",
        "Series.__module__ = 'subject'\ndef f(): return Series.__module__",
        "from pandas import api\ndef f(): return api.value",
        "try: from pandas.gone import x\nexcept ImportError: x = 3\ndef f(): return x",
        "try: from pyarrow import x\nexcept ImportError: x = 3\ndef f(): return x",
        "try: from .pandas import x\nexcept ImportError: x = 3\ndef f(): return x",
    ],
)
def test_a_module_means_what_it_meant(load, code):
    source = f"from pandas import Series, read_csv\n{code}\n"
    assert load(source).f() == load(defer(source, "subject")).f()


def test_other_imports_are_left_alone():
    source = "import pandas_extra\nfrom ray import dag\ndef f():\n    import pandas\n"
    assert defer(source) == source


def test_every_change_is_printed(tmp_path, capsys):
    (tmp_path / "ray/tune").mkdir(parents=True)
    (tmp_path / "ray/tune/tuner.py").write_text("import os\nimport pandas as pd\n")
    defer_in(tmp_path / "ray")
    *_, file, place, old, new = capsys.readouterr().out.splitlines()
    assert (file, place, old) == ("+++ b/ray/tune/tuner.py", "@@ -2 +2 @@", "-import pandas as pd")
    assert new.endswith("pd = _LazyModule('pandas')")
