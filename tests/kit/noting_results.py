"""A pytest plug-in for `test --env`: it adds a line to $RESULTS_FILE at each step of each test.

Unlike pytest's own reports, these lines outlast a crash, and tell which test it came in.
"""

import json
import os

import pytest

# Taken away, so that a test which runs pytest itself adds nothing.
FILE = os.environ.pop("RESULTS_FILE")


def note(test, outcome, reason="", gpu=""):
    file, _, name = test.partition("::")
    fields = {"file": file, "name": name, "outcome": outcome, "reason": reason, "gpu": gpu}
    with open(FILE, "a") as results:
        print(json.dumps(fields), file=results)


def reason_of(report):
    if isinstance(report.longrepr, tuple):
        return report.longrepr[2].removeprefix("Skipped: ")
    crash = getattr(report.longrepr, "reprcrash", None)
    return crash.message if crash else report.longreprtext.strip().rpartition("\n")[2]


def pytest_collectreport(report):
    if not report.passed:
        note(report.nodeid, report.outcome, reason_of(report))


def pytest_collection_finish(session):
    for item in session.items:
        note(item.nodeid, "not run")


def pytest_runtest_logstart(nodeid):
    note(nodeid, "started")


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_logreport(report):
    if report.when == "call" or not report.passed:
        gpu = dict(report.user_properties).get("gpu", "")
        note(report.nodeid, report.outcome, reason_of(report), gpu)
