"""A skip shows as a skip: in the build's table, and in this suite's summary."""

import sys

import pytest
from inner_pytest import run_pytest
from support import run, user_variables

from feedstock import ROOT
from feedstock.build import package_tests

SAMPLES = """
import pytest
def test_sum(): assert 1 + 1 == 2
def test_gpu(): pytest.skip("no GPU: none here")
def test_wrong(): assert 1 + 1 == 3
"""


@pytest.mark.parametrize(
    ("chosen", "summary"),
    [
        ("sum", "passed"),
        ("sum or gpu", "passed, 1 skipped: no GPU: none here"),
        ("gpu", "skipped: no GPU: none here"),
    ],
)
def test_the_table_tells_of_skips(tmp_path, chosen, summary):
    (tmp_path / "test_samples.py").write_text(SAMPLES)
    command = [sys.executable, "-m", "pytest", "-c", ROOT / "recipe/tests/pytest.ini", "."]
    printed = run(*command, "-k", chosen, cwd=tmp_path).stdout
    assert package_tests.passed("passed", printed).summary == summary


def test_inner_outcomes_are_told_apart(tmp_path, monkeypatch):
    (tmp_path / "test_samples.py").write_text(SAMPLES)
    monkeypatch.setattr("inner_pytest.ROOT", tmp_path)
    prefix = ROOT.joinpath(sys.prefix)
    good, skipped, bad = run_pytest(prefix, ["test_samples.py"], user_variables(tmp_path))[0]
    assert (good.outcome, skipped.outcome, bad.outcome) == ("passed", "skipped", "failed")
    assert skipped.text == "no GPU: none here"
    assert "== 3" in bad.text
