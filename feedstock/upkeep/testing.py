"""python3 -m feedstock test: which tests run, and how many at once."""

from __future__ import annotations

import argparse
import os
import sys
from typing import NoReturn

import psutil

from .. import ROOT

# A worker may hold a cluster with several TensorFlow processes, or an emulated board.
MEMORY_PER_WORKER = 4 << 30
# Beyond this they only wait, because the builds take turns.
MOST_WORKERS = 8


def workers(cores: int, memory: int) -> int:
    return max(1, min(cores, memory // MEMORY_PER_WORKER, MOST_WORKERS))


def selection(options: argparse.Namespace) -> list[str]:
    """Paths that the user names take the place of `testpaths`."""
    if options.quick:
        return ["-m", "quick", "-o", "testpaths=tests/unit"]
    if options.slow:
        return []
    usual = ["-o", "testpaths=tests/unit tests/packages/test_essentials.py"]
    return ["-m", "not slow", *([] if options.all else usual)]


def run(options: argparse.Namespace) -> NoReturn:
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    count = workers(cores, psutil.virtual_memory().total)
    # Each worker takes the next test when it is free.
    sharing = [f"-n{count}", "--dist=loadgroup", "--no-loadscope-reorder"]
    command = [sys.executable, "-m", "pytest", *selection(options), *sharing, *options.others]
    os.chdir(ROOT)
    os.execv(command[0], command)
