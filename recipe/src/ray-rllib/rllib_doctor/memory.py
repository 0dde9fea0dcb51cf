"""How much memory this process may use, and whether a failure came from a lack of it."""

from __future__ import annotations

import contextlib
import re
import resource
from collections.abc import Iterator
from pathlib import Path

import psutil

from . import Check

# A "2 GB" board reports a little less, after the kernel's and the GPU's share.
ENOUGH = 1_750_000_000
TRAIN_ELSEWHERE = "Training needs about 2 GB. Train elsewhere, and run the exported policy here."

# The kernel ends a process with SIGKILL when memory runs out.
_RAN_OUT = re.compile("SIGKILL|MemoryError|bad_alloc|allocate memory|out of memory", re.I)
_ULIMITS = {"ulimit -v": resource.RLIMIT_AS, "ulimit -d": resource.RLIMIT_DATA}


def check(root: Path = Path("/")) -> Check:
    installed = psutil.virtual_memory().total
    usable = min([installed, *_cgroup_limits(root)])
    summary, data, fix = f"{usable / 1e9:.1f} GB", {"bytes": usable}, None
    if usable < installed:
        summary += f" of {installed / 1e9:.1f} GB, by the limit of a container or service"
    if usable < ENOUGH:
        raise_limit = "Training needs about 2 GB. Raise that limit, as with Docker's --memory."
        fix = raise_limit if installed >= ENOUGH else TRAIN_ELSEWHERE
    for command, kind in _ULIMITS.items():
        if (limit := resource.getrlimit(kind)[0]) != resource.RLIM_INFINITY:
            summary += f"; `{command}` holds each process to {limit / 1e9:.1f} GB"
            fix = f"Ray reserves far more memory than it uses. Run `{command} unlimited`."
    return Check("memory", "warning" if fix else "ok", summary, fix, data)


def fix_for(trouble: str) -> str | None:
    """The way out, if `trouble` is likely to come from too little memory."""
    if limited := check().fix:
        return f"Memory is the likely cause. {limited}"
    if _RAN_OUT.search(trouble):
        return "Memory ran out. Close other heavy programs, and try again."
    return None


def _cgroup_limits(root: Path) -> Iterator[int]:
    """A limit holds for all the groups below it, so this reads each one up to the top."""
    membership = root / "proc/self/cgroup"
    for line in membership.read_text().splitlines() if membership.exists() else []:
        _, controllers, path = line.split(":", 2)
        if controllers in ("", "memory"):
            name = "memory.limit_in_bytes" if controllers else "memory.max"
            group = Path(path.lstrip("/"))
            for folder in (group, *group.parents):
                with contextlib.suppress(OSError, ValueError):
                    yield int((root / "sys/fs/cgroup" / controllers / folder / name).read_text())
