"""Checks of the machine."""

from __future__ import annotations

import contextlib
import os
import platform
import shutil
from pathlib import Path

from . import Check

# A "2 GB" board reports a little less, after the kernel's and the GPU's share.
ENOUGH_MEMORY = 1_750_000_000
ENOUGH_SHARED_MEMORY = 200_000_000


def checks() -> list[Check]:
    return [_platform(), _memory(), _shared_memory()]


def _platform() -> Check:
    system = f"macOS {platform.mac_ver()[0]}" if platform.mac_ver()[0] else platform.platform()
    page = os.sysconf("SC_PAGE_SIZE")
    data = {
        "system": system,
        "machine": platform.machine(),
        "python": platform.python_version(),
        "cpus": os.cpu_count(),
        "page_size": page,
    }
    summary = "{system}, {machine}, Python {python}, {cpus} CPUs".format(**data)
    return Check("platform", "ok", f"{summary}, {page >> 10}K pages", data=data)


def _memory() -> Check:
    limits = [os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")]
    with contextlib.suppress(OSError, ValueError):
        limits.append(int(Path("/sys/fs/cgroup/memory.max").read_text()))
    summary, data = f"{min(limits) / 1e9:.1f} GB", {"bytes": min(limits)}
    if min(limits) < ENOUGH_MEMORY:
        fix = "Training needs about 2 GB. Train elsewhere, and run the exported policy here."
        return Check("memory", "warning", summary, fix, data)
    return Check("memory", "ok", summary, data=data)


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
