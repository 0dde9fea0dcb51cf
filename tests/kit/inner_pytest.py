"""Runs pytest in an installed environment, and reports each of its tests in this run."""

import os
import re
import tempfile
from dataclasses import dataclass
from pathlib import Path
from xml.etree import ElementTree

import pytest
from support import ISOLATED, run

from feedstock import ROOT


@dataclass(frozen=True)
class Result:
    name: str
    outcome: str
    text: str


def run_pytest(prefix, tests, variables, *options):
    """`tests` are files, or tests in them. Return the results, and all that was printed."""
    tests = [str(ROOT / test) for test in tests]
    # Ray's workers import the tests' modules too.
    folders = dict.fromkeys(os.path.dirname(test.partition("::")[0]) for test in tests)
    variables = {**variables, "PYTHONPATH": os.pathsep.join([variables["PYTHONPATH"], *folders])}
    with tempfile.TemporaryDirectory() as scratch:
        report = Path(scratch, "report.xml")
        command = [*ISOLATED, prefix / "bin/python", "-m", "pytest", *tests, *options]
        command += [f"--junitxml={report}", f"--basetemp={scratch}/tmp"]
        ran = run(*command, check=False, env=variables, cwd=scratch, timeout=3600)
        ended = (
            pytest.ExitCode.OK,
            pytest.ExitCode.TESTS_FAILED,
            pytest.ExitCode.NO_TESTS_COLLECTED,
        )
        # A crash names its cause first, and then prints more frames than the tail holds.
        crashes = "".join(re.findall(r"Fatal Python error.*\n(?:.*\n){0,6}", ran.stdout))
        assert ran.returncode in ended and report.exists(), crashes or ran.stdout[-8000:]
        results = [_result(case) for case in ElementTree.parse(report).iter("testcase")]
    return results, ran.stdout


def _result(case):
    name = f"{case.get('classname').rpartition('.')[2]}::{case.get('name')}"
    for tag, outcome in (("failure", "failed"), ("error", "failed"), ("skipped", "skipped")):
        if (detail := case.find(tag)) is not None:
            text = detail.get("message") if tag == "skipped" else detail.text
            return Result(name, outcome, text or "")
    return Result(name, "passed", "")


def relay(results, subtests):
    for result in results:
        with subtests.test(result.name):
            if result.outcome == "skipped":
                pytest.skip(result.text)
            if result.outcome == "failed":
                pytest.fail(result.text, pytrace=False)
