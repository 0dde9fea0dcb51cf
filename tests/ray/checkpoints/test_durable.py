"""Durable writes, and that the failing disk tells them from careless ones."""

import json
import os
import subprocess
import sys

import failing_disk
import pytest

pytestmark = pytest.mark.environments("torch")

PROGRAM = """
import json, sys
from pathlib import Path
import failing_disk, pyarrow.fs
from ray._distro import durable

folder = Path(sys.argv[1])
file = folder / "state"

def in_place():
    with pyarrow.fs.LocalFileSystem().open_output_stream(str(file)) as stream:
        stream.write(b"newer")

def never_synced():
    (folder / "draft").write_bytes(b"newer")
    (folder / "draft").replace(file)

def replacing():
    with durable.replacing(file) as stream:
        stream.write(b"newer")

found = {}
for save in in_place, never_synced, replacing:
    for fault, trials in {
        "kill": failing_disk.stops(folder, save, failing_disk.KILL),
        "full": failing_disk.stops(folder, save, failing_disk.FULL),
        "cut": failing_disk.power_cuts(folder, save),
    }.items():
        failing_disk.put_back(folder, {"state": b"old"})
        whole = [file.read_bytes() in (b"newer", done or b"old") for done in trials]
        found.setdefault(save.__name__, []).extend([] if all(whole) else [fault])
print(json.dumps(found))
"""


def test_only_a_durable_write_outlasts_every_fault(tmp_path):
    (tmp_path / "disk").mkdir()
    variables = {**os.environ, **failing_disk.preloading(tmp_path)}
    command = [sys.executable, "-c", PROGRAM, tmp_path / "disk"]
    ruined_by = json.loads(subprocess.check_output(command, env=variables))
    assert ruined_by == {
        "in_place": ["kill", "full", "cut"],
        "never_synced": ["cut"],
        "replacing": [],
    }
