"""Runs a probe apart from the user's clusters and files, and cleans up after it."""

from __future__ import annotations

import contextlib
import json
import os
import signal
import site
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class Findings:
    """What each finished stage found, and why the next did not finish."""

    stages: dict[str, dict[str, Any]]
    trouble: str | None


def probe(arguments: list[str], timeout: float) -> Findings:
    # Under /tmp, because the path of a Unix socket is limited to about 100 bytes.
    with tempfile.TemporaryDirectory(prefix="doctor", dir="/tmp") as folder:
        results, log = Path(folder, "results"), Path(folder, "log")
        results.touch()
        with log.open("w") as output:
            child = subprocess.Popen(
                [sys.executable, "-B", "-m", "rllib_doctor.probe", results, *arguments],
                env=_private_variables(folder),
                cwd=folder,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
        status = _wait_and_clean_up(child, timeout)
        stages = dict(json.loads(line) for line in results.read_text().splitlines())
        lines = log.read_text(errors="replace").strip().splitlines()
    if status is None:
        return Findings(stages, f"no end after {timeout:.0f} s")
    if status < 0:
        return Findings(stages, f"crashed with {signal.Signals(-status).name}")
    if status == 0:
        return Findings(stages, None)
    error = stages.pop("error", {}).get("text") or "".join(lines[-1:])
    return Findings(stages, error or f"exited with status {status}")


def _private_variables(folder: str) -> dict[str, str]:
    # If pip has replaced our Ray, this file keeps it from asking cloud metadata servers.
    Path(folder, "ray_bootstrap_config.yaml").write_text("{}")
    cluster = ("RAY_ADDRESS", "RAY_AUTH_", "RAY_REDIS_")
    return {
        **{name: value for name, value in os.environ.items() if not name.startswith(cluster)},
        "PYTHONUSERBASE": site.getuserbase(),
        "PYTHONDONTWRITEBYTECODE": "1",
        "HOME": folder,
        "TMPDIR": folder,
        "RAY_TMPDIR": folder,
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # Loopback only.
    }


def _wait_and_clean_up(child: subprocess.Popen[bytes], timeout: float) -> int | None:
    # Ray's workers leave the process group, so follow the family tree instead.
    family = {child.pid}
    deadline = time.monotonic() + timeout
    try:
        while child.poll() is None and time.monotonic() < deadline:
            parents = _parents()
            family &= parents.keys()
            while born := {p for p, parent in parents.items() if parent in family} - family:
                family |= born
            time.sleep(0.2)
        return child.poll()
    finally:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(child.pid, signal.SIGKILL)
        child.wait()
        for _ in range(50):
            family &= _parents().keys()
            for pid in family:
                with contextlib.suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
            if not family:
                break
            time.sleep(0.1)


def _parents() -> dict[int, int]:
    """The parent of every living process."""
    if sys.platform == "linux":  # Containers often have no `ps`.
        rows = []
        for stat in Path("/proc").glob("[0-9]*/stat"):
            with contextlib.suppress(OSError):
                fields = stat.read_text(errors="replace").rpartition(")")[2].split()
                rows.append([stat.parent.name, *fields[:2]])
    else:
        listing = subprocess.check_output(["ps", "-Ao", "pid=,state=,ppid="], text=True)
        rows = [line.split() for line in listing.splitlines()]
    return {int(pid): int(parent) for pid, state, parent in rows if state[0] != "Z"}
