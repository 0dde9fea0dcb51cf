"""`test --env`, on a venv with a pretended Ray and with tests that need none."""

import getpass
import platform
import shutil
import sys
import sysconfig
from pathlib import Path

import pytest
from support import assert_refused, run

from feedstock import RECIPE, ROOT
from feedstock import __main__ as command_line
from feedstock.checkup import checks, cli, report
from feedstock.checkup.environment import Environment

FLAVOUR_RULES = "ray/rllib/_distro/flavour.py"
SAMPLES = """
import getpass, os, pathlib, platform, signal, sys
import pytest, ray

pytestmark = pytest.mark.environments("torch", "tf")

def test_good(record_property):
    record_property("gpu", "Zap | 9000")
    assert "RAY_WORKER_TEMPLATE" not in os.environ

def test_flavour():
    assert os.environ["RLLIB_FRAMEWORK"] == "tf"

def test_skipped():
    pytest.skip("no such thing here")

def test_bad():
    raise OSError(f"{ray.__file__} of {getpass.getuser()}@{platform.node()} in {HOME}/x")

def test_crash():
    os.kill(os.getpid(), signal.SIGKILL)

def test_later(): ...
"""


@pytest.fixture
def site(tmp_path):
    run(sys.executable, "-m", "venv", "--system-site-packages", "--without-pip", tmp_path / "a=b")
    (site,) = tmp_path.glob("a=b/lib/python3.*/site-packages")
    files = {"ray/__init__.py": "", "torch.py": "", "tensorflow.py": ""}
    files["ray-2.61.0+7.dist-info/METADATA"] = "Name: ray\nVersion: 2.61.0+7\n"
    files[FLAVOUR_RULES] = (RECIPE / "src/ray-core" / FLAVOUR_RULES).read_text()
    for name, text in files.items():
        (site / name).parent.mkdir(parents=True, exist_ok=True)
        (site / name).write_text(text)
    return site


@pytest.fixture
def check(site, tmp_path, monkeypatch):
    """Runs the command on SAMPLES, and returns its exit status and its report."""
    (tools := tmp_path / "tools").mkdir()
    (tools / "pytest").symlink_to(Path(sysconfig.get_path("purelib"), "pytest"))
    (tools / "pytest_timeout.py").touch()
    (tools / "hypothesis").mkdir()
    (tmp_path / "pytest.ini").write_text("[pytest]\nmarkers = environments")
    (tmp_path / "test_samples.py").write_text(f"HOME = {str(Path.home())!r}{SAMPLES}")
    monkeypatch.setattr(checks, "TESTS", tmp_path)
    for module in (checks, report):
        monkeypatch.setattr(module, "CHECKS", {"Samples": {"test_samples.py": "test_"}})
    monkeypatch.setenv("RAY_WORKER_TEMPLATE", "0")

    def check(*others):
        given = ["test", "--env", site.parents[2], "--tools", tools, "--report", tmp_path / "r.md"]
        options = command_line.parser().parse_args(map(str, given))
        options.others = list(others)
        return cli.run(options), (tmp_path / "r.md").read_text()

    return check


def test_the_report_outlasts_a_crash_and_names_nobody(check, site):
    before = sorted(site.parents[2].rglob("*"))
    status, page = check("-k", "not test_flavour")
    assert status == 1
    assert "1 passed, 2 failed, 1 skipped, 1 not run (no such thing here)" in page
    assert "test_samples.py::test_crash\n    The process ended here" in page
    assert "site-packages/ray/__init__.py of USER@HOST in HOME/x" in page
    assert "| GPU | Zap \\| 9000 |" in page
    assert "| Build | ray 2.61.0+7, from a wheel |\n| Flavour | torch |" in page
    assert str(site) not in page and f"{Path.home()}/" not in page
    assert sorted(site.parents[2].rglob("*")) == before


def test_a_crash_on_import_fails(check, site):
    (site / "ray/__init__.py").write_text("import os; os._exit(3)")
    status, page = check()
    assert status == 1 and "exit status 3" in page


def test_the_variable_chooses_between_two_frameworks(check, monkeypatch):
    monkeypatch.setenv("RLLIB_FRAMEWORK", "tf")
    status, page = check("-k", "test_flavour")
    assert status == 0
    assert page.startswith("## test --env: 1 passed, in") and "| Flavour | tf |" in page


def test_a_file_that_cannot_be_imported_fails(check, site):
    (site / "ray/__init__.py").write_text("raise ImportError('libray is gone')")
    status, page = check()
    assert status == 1 and "libray is gone" in page


@pytest.mark.parametrize(
    ("options", "advice"), [(["-k", "nothing"], "No test was chosen"), (["--what"], "an option")]
)
def test_it_never_passes_without_a_test(check, options, advice):
    with pytest.raises(cli.FeedstockError, match=advice):
        check(*options)


def test_names_are_replaced_only_where_they_stand_alone(monkeypatch):
    monkeypatch.setenv("USER", "pi")
    monkeypatch.setattr(platform, "node", lambda: "lab-3.example.org")
    text = f"pip of pi on lab-3.example.org (lab-3), pytest-of-{getpass.getuser()}, /env/lib"
    wanted = "pip of USER on HOST (HOST), pytest-of-USER, PREFIX/lib"
    assert report.anonymous(text, Path("/env")) == wanted


@pytest.mark.parametrize(
    ("missing", "options", "advice"),
    [
        (["../../../bin"], [], "has no bin/python"),
        (["ray"], [], "It has no Ray"),
        (["ray/rllib"], [], "no RLlib from this feedstock"),
        (["torch.py", "tensorflow.py"], [], "It has no torch and no tensorflow"),
        ([], ["--tools", "."], "pip install --target"),
        ([], ["--report", "nowhere/report.md"], "nowhere/report.md"),
    ],
)
def test_what_cannot_be_tested_is_refused(site, missing, options, advice):
    for path in ((site / name).resolve() for name in missing):
        shutil.rmtree(path) if path.is_dir() else path.unlink()
    command = [sys.executable, "-m", "feedstock", "test", "--env", site.parents[2], *options]
    assert_refused(run(*command, cwd=ROOT, check=False), advice)


def test_a_report_needs_an_environment():
    command = [sys.executable, "-m", "feedstock", "test", "--report", "report.md"]
    assert_refused(run(*command, cwd=ROOT, check=False), "Add --env")


@pytest.mark.parametrize(
    ("host", "machine", "emulated"),
    [("linux-64", 183, True), ("linux-64", 62, False), ("linux-aarch64", 183, False)],
)
def test_only_a_foreign_python_is_emulated(tmp_path, monkeypatch, host, machine, emulated):
    monkeypatch.setattr("feedstock.checkup.environment.host_platform", lambda: host)
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/python").write_bytes(b"\x7fELF".ljust(18, b"\0") + bytes([machine, 0]))
    assert Environment.at(tmp_path).emulated == emulated


@pytest.mark.parametrize("flavour", ["torch", "tf"])
def test_each_flavour_has_every_check(flavour):
    chosen = set(checks.files_for({flavour, f"{flavour}_export"}))
    assert all(chosen & files.keys() for files in checks.CHECKS.values())
