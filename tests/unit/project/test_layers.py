"""The layout is the design: what may import what."""

import ast
from importlib.util import resolve_name

import pytest

from feedstock import RECIPE, ROOT

# Each imports only from itself, and from the rows below its own.
LAYERS = [
    {"bench", "bundle", "checkup", "compare"},
    {"build"},
    {"series"},
    {"audit"},
    {"upkeep"},
    {"artifacts"},
    {"bootstrap"},
]
FOLDERS = set().union(*LAYERS)
OURS_IN_RAY = RECIPE / "src/ray-core/ray"


def imports_of(code, package):
    for node in ast.walk(ast.parse(code)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{module}.{alias.name}" for alias in node.names)


def out_of_order(folder, code):
    row = next(i for i, layer in enumerate(LAYERS) if folder in layer)
    names = (name.split(".") for name in imports_of(code, f"feedstock.{folder}"))
    used = {parts[1] for parts in names if parts[0] == "feedstock" and parts[1:]}
    return used & set().union(*LAYERS[: row + 1]) - {folder}


def test_every_module_is_in_a_layer():
    names = {path.name for path in ROOT.glob("feedstock/*") if not path.name.startswith("__")}
    assert names == FOLDERS


@pytest.mark.parametrize("folder", sorted(FOLDERS))
def test_a_layer_imports_only_from_those_below(folder):
    for file in ROOT.glob(f"feedstock/{folder}/*.py"):
        assert not out_of_order(folder, file.read_text()), file


@pytest.mark.parametrize(
    "code", ["from ..build import cli", "def f():\n from .. import build", "import feedstock.build"]
)
def test_an_import_from_above_is_seen(code):
    assert out_of_order("audit", code) == {"build"}


def test_our_code_in_ray_says_so_in_its_path():
    files = {str(file.relative_to(OURS_IN_RAY)) for file in OURS_IN_RAY.rglob("*.py")}
    # Pickled policies import these two.
    stored = {"rllib/utils/tf_state.py", "rllib/utils/tf_export.py"}
    assert {file for file in files if "_distro/" not in file} == stored


def test_a_hook_loads_no_more_than_the_module_that_it_names():
    for file in OURS_IN_RAY.rglob("__init__.py"):
        assert not list(imports_of(file.read_text(), "ray")), file
