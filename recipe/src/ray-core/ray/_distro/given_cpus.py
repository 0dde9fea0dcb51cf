"""How many CPUs this process was given, by taskset or by a cpuset of either cgroup version."""

from __future__ import annotations

import contextlib
import ctypes
import os
import re
from pathlib import Path

_PINNING = {"OMP_PROC_BIND", "OMP_PLACES", "KMP_AFFINITY", "GOMP_CPU_AFFINITY"}


def count() -> int | None:
    if not hasattr(os, "sched_getaffinity"):
        return None
    counts = [len(os.sched_getaffinity(0))]
    if _PINNING & os.environ.keys():
        # OpenMP may have pinned this thread, as on importing PyTorch. It knows what was before.
        maps = Path("/proc/self/maps").read_text()
        for library in set(re.findall(r"(?m)/.*/lib(?:g|i)?omp[^/]*\.so[^/\n]*$", maps)):
            with contextlib.suppress(OSError, AttributeError):
                counts.append(ctypes.CDLL(library).omp_get_num_procs())
    return max(counts)
