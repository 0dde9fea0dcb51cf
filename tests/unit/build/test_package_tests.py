"""A skip shows as a skip: in the build's table, and in this suite's summary."""

import json
import sys

import pytest
from inner_pytest import run_pytest
from support import run, user_variables

from feedstock import ROOT
from feedstock.artifacts.environments import Installer
from feedstock.bootstrap import configs
from feedstock.bootstrap.process import Log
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


def mac_channel(folder, *records):
    for subdir, listed in (("noarch", []), ("osx-arm64", records)):
        files = {
            f"{name}-{version}-0.conda": {"name": name, "version": version, "depends": depends}
            | {"build": "0", "build_number": 0}
            for name, version, *depends in listed
        }
        (folder / subdir).mkdir(parents=True)
        (folder / subdir / "repodata.json").write_text(json.dumps({"packages.conda": files}))
    return folder


def test_on_a_mac_tf_keras_is_solved_with_our_tensorflow(tmp_path, monkeypatch):
    """Otherwise ray-rllib-tf would be left untested, as conda-forge has no TensorFlow there."""
    theirs = ("python", "3.11"), ("pip", "1"), ("tf-keras", "2.19", "tensorflow")
    forge = mac_channel(tmp_path / "forge", *theirs)
    ours = mac_channel(tmp_path / "ours", ("tensorflow", "2.19"))
    only_that = ["--override-channels", "--channel", forge.as_uri()]
    monkeypatch.setattr("feedstock.bootstrap.conda_settings.CONDA_FORGE", only_that)
    monkeypatch.setenv("RAY_FEEDSTOCK_CACHE", str(tmp_path / "cache"))
    installer = Installer(configs.find("osx-arm64", "3.11"), ours, Log(tmp_path / "log"))
    assert installer.missing(["tf-keras", "nothing"]) == ["nothing"]
