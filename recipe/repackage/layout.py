"""Decides what becomes of each file of a wheel."""

from __future__ import annotations

from fnmatch import fnmatchcase

# The wheel's files go to its main output, unless a pattern below takes them.
MAIN_OUTPUT = {
    "ray": "ray-core",
    "tensorflow": "tensorflow",
    "tensorflow-metal": "tensorflow-metal",
}

# Only what none of Ray's pip extras needs, because pip would never bring it back.
MOVED = {"ray/jars/*": "ray-java"}

DROPPED = {
    "ray/dashboard/client/*.map": "source maps, used only to debug the dashboard",
    "ray/*thirdparty_files/*.dist-info/INSTALLER": "conda-build would rewrite it",
    "ray/*thirdparty_files/*.dist-info/RECORD": "untrue once symbols are stripped",
    "ray/*/__pycache__/*": "compiled afresh, after patching",
    "tensorflow/include/*": "164 MB of headers, used only to compile custom ops",
    "tensorflow-plugins/tools/*": "the scripts that built the wheel",
}

# Says which of our builds this is, to rllib-doctor and in the version of our wheel.
BUILD_FILE = "ray/_distro/build.json"

# Extensions of vendored libraries. The core keeps its symbols, for crash backtraces.
STRIPPED = "ray/*thirdparty_files/*.so"


def drop_reason(path: str) -> str | None:
    return next((why for glob, why in DROPPED.items() if fnmatchcase(path, glob)), None)


def output_for(project: str, path: str) -> str:
    moved = (output for glob, output in MOVED.items() if fnmatchcase(path, glob))
    return next(moved, MAIN_OUTPUT[project])
