"""Which tests each form of `test` runs, and on how many workers."""

import sys

import pytest
from support import assert_refused, run
from workshop import folder_for

from feedstock import ROOT
from feedstock.upkeep import testing

GB = 1 << 30


@pytest.mark.parametrize(
    ("cores", "memory", "workers"),
    [(2, 24 * GB, 2), (4, 1 * GB, 1), (8, 16 * GB, 4), (64, 256 * GB, 8)],
)
def test_workers_fit_the_cores_and_the_memory(cores, memory, workers):
    assert testing.workers(cores, memory) == workers


def collected(*options):
    command = [sys.executable, "-m", "feedstock", "test", "--collect-only", "-q", "-n0", *options]
    return {line for line in run(*command, cwd=ROOT).stdout.splitlines() if "::" in line}


def test_each_form_adds_to_the_one_before():
    usual, everything = collected(), collected("--all")
    beyond_units = {test for test in usual if not test.startswith("tests/unit/")}
    assert {test.partition("::")[0] for test in beyond_units} == {
        "tests/packages/test_essentials.py"
    }
    files = {str(file.relative_to(ROOT)) for file in ROOT.glob("tests/unit/*/test_*.py")}
    assert files <= {test.partition("::")[0] for test in usual}
    assert usual < everything


def test_reuse_keeps_a_recipes_packages_and_drops_those_of_another(tmp_path):
    (tmp_path / "recipe-notes").write_text("mine")
    built = folder_for(tmp_path, "aaaaaaa") / "channel.done"
    built.touch()
    assert folder_for(tmp_path, "aaaaaaa") == built.parent and built.exists()
    assert not any(folder_for(tmp_path, "bbbbbbb").iterdir())
    assert {path.name for path in tmp_path.iterdir()} == {"recipe-notes", "recipe-bbbbbbb"}


@pytest.mark.parametrize(
    ("is_workspace", "arguments", "advice"),
    [
        (False, ["tests/ray/learning/test_padding.py"], "Run `patches edit` first"),
        (True, ["README.md"], "no test file of tests/ray/"),
        (True, ["tests/ray/learning/test_padding.py", "--only", "tf"], "choose torch"),
    ],
)
def test_a_workspaces_test_is_refused_before_any_install(tmp_path, is_workspace, arguments, advice):
    if is_workspace:
        (tmp_path / "ray").mkdir()
    command = [sys.executable, "-m", "feedstock", "patches", "test", *arguments, "--dir", tmp_path]
    assert_refused(run(*command, cwd=ROOT, check=False), advice)
