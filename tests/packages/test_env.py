"""`test --env` on the built packages: it passes, it can fail, and it changes nothing."""

import re
import shutil
import sys
from pathlib import Path

import pytest
from support import SITE_PACKAGES, run, user_variables

from feedstock import ROOT
from feedstock.checkup import checks

# For each flavour: the known answer to try, and what makes its value targets 10% too large.
PLANTED = {
    "torch": (
        "[new-PPO-time-limit]",
        "utils/postprocessing/value_predictions.py",
        """
def compute_value_targets(*arguments, _right=compute_value_targets, **options):
    return 1.1 * _right(*arguments, **options)
""",
    ),
    "tf": (
        "[tf2-PPO-time-limit]",
        "evaluation/postprocessing.py",
        """
def compute_advantages(*arguments, _right=compute_advantages, **options):
    batch = _right(*arguments, **options)
    batch["value_targets"] = 1.1 * batch["value_targets"]
    return batch
""",
    ),
}


def checked(prefix, folder, *options):
    """The exit status, and the report."""
    command = [sys.executable, "-m", "feedstock", "test", "--env", prefix, *options]
    command += ["--report", folder / "report.md"]
    result = run(*command, cwd=ROOT, env=user_variables(), check=False)
    print(result.stdout[-20000:])
    return result.returncode, (folder / "report.md").read_text()


def files_in(report):
    return set(re.findall(r"(?m)^\|[^|]+\| (test_\w+) \|", report))


def files_for(*environments):
    return {Path(file).stem for file in checks.files_for(set(environments))}


def venv_with_its_own_rllib(base, venv):
    """It has no bytecode, so any that a run writes will show."""
    run(base / "bin/python", "-m", "venv", "--system-site-packages", "--without-pip", venv)
    theirs, ours = base / SITE_PACKAGES / "ray", venv / SITE_PACKAGES / "ray"
    shutil.copytree(theirs / "rllib", ours / "rllib", ignore=shutil.ignore_patterns("__pycache__"))
    for part in set(theirs.iterdir()) - {theirs / "rllib"}:
        (ours / part.name).symlink_to(part)
    return ours / "rllib"


def times_in(folder):
    return {path: path.lstat().st_mtime_ns for path in folder.rglob("*")}


@pytest.mark.parametrize("flavour", ["torch", pytest.param("tf", marks=pytest.mark.slow)])
def test_an_error_in_the_value_targets_fails_it(workshop, tmp_path, flavour):
    cell, file, wrong = PLANTED[flavour]
    venv = tmp_path / "my venv"
    with (venv_with_its_own_rllib(workshop.prefix(flavour), venv) / file).open("a") as module:
        module.write(wrong)
    before = times_in(venv)
    status, report = checked(venv, tmp_path, "-k", f"{cell} or stale_files")
    assert status == 1
    assert "1 passed, 1 failed" in report.splitlines()[0]
    assert re.search(rf"{re.escape(cell)}\n.*The values", report)
    assert "| Export |  | skipped (not installed: rllib_export" in report
    assert times_in(venv) == before


@pytest.mark.parametrize("flavour", ["torch", "tf"])
def test_every_file_of_the_list_gives_some_tests(workshop, tmp_path, flavour):
    status, report = checked(workshop.prefix(f"{flavour}_export"), tmp_path, "--collect-only", "-q")
    assert status == 0
    assert files_in(report) == files_for(flavour, f"{flavour}_export")
    assert re.search(r"\| Build \| ray-core-\S+, from conda", report)


@pytest.mark.slow
@pytest.mark.parametrize("flavour", ["torch", "tf"])
def test_a_sound_environment_passes(workshop, tmp_path, flavour):
    status, report = checked(workshop.prefix(f"{flavour}_export"), tmp_path)
    assert status == 0
    assert "not run" not in report
    assert len(report.splitlines()) < 50
