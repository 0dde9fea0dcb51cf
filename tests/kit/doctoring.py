"""Runs rllib-doctor, and checks what holds for every report."""

import json
import os
import subprocess
import sys
from pathlib import Path

DOCTOR = Path(sys.prefix, "bin", "rllib-doctor")


def doctor(*options, first_on_path=None, launcher=(), **variables):
    if first_on_path:
        variables["PYTHONPATH"] = os.pathsep.join([str(first_on_path), os.environ["PYTHONPATH"]])
    command = [*launcher, DOCTOR, "--json", *options]
    run = subprocess.run(command, env={**os.environ, **variables}, capture_output=True, text=True)
    assert run.stdout, run.stderr
    report = json.loads(run.stdout)
    assert report["ok"] == (run.returncode == 0)
    for check in report["checks"]:
        assert bool(check["fix"]) == (check["status"] in ("failed", "warning")), check
    return {check["name"]: check for check in report["checks"]}


def failed(checks):
    return {name for name, check in checks.items() if check["status"] == "failed"}
