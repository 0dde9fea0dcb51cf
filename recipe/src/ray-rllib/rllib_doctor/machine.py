"""Checks of the machine."""

from __future__ import annotations

import os
import platform
import shutil
import sys
from pathlib import Path

from . import Check, jetson, memory

ENOUGH_SHARED_MEMORY = 200_000_000


def checks() -> list[Check]:
    return [_platform(), jetson.check(), memory.check(), _shared_memory()]


def _platform() -> Check:
    system = f"macOS {platform.mac_ver()[0]}" if platform.mac_ver()[0] else platform.platform()
    page = os.sysconf("SC_PAGE_SIZE")
    data = {
        "system": system,
        "machine": platform.machine(),
        "python": platform.python_version(),
        "cpus": len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count(),
        "page_size": page,
    }
    summary = "{system}, {machine}, Python {python}, {cpus} CPUs".format(**data)
    return Check("platform", "ok", f"{summary}, {page >> 10}K pages", data=data)


def _shared_memory() -> Check:
    if not Path("/dev/shm").is_dir():
        return Check("shared_memory", "skipped", "no /dev/shm; Ray uses a temporary folder")
    free = shutil.disk_usage("/dev/shm").free
    summary, data = f"{free / 1e6:.0f} MB free in /dev/shm", {"free_bytes": free}
    if free < ENOUGH_SHARED_MEMORY:
        fix = (
            "Ray's object store will fall back to the disk. Give Docker --shm-size=1g, "
            "or run `sudo mount -o remount,size=1g /dev/shm`."
        )
        return Check("shared_memory", "warning", summary, fix, data)
    return Check("shared_memory", "ok", summary, data=data)
