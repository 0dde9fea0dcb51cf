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

import psutil

TIMED_OUT = "no end after"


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
        return Findings(stages, f"{TIMED_OUT} {timeout:.0f} s")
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
        # Under `uv run`, workers would look for the user's project in this folder.
        "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # Loopback only.
    }


def _wait_and_clean_up(child: subprocess.Popen[bytes], timeout: float) -> int | None:
    # Ray's workers leave the process group, so follow the family tree instead.
    parent, family = psutil.Process(child.pid), set()
    deadline = time.monotonic() + timeout
    try:
        while child.poll() is None and time.monotonic() < deadline:
            family.update(parent.children(recursive=True))
            time.sleep(0.2)
        return child.poll()
    finally:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(child.pid, signal.SIGKILL)
        child.wait()
        for process in family:
            with contextlib.suppress(psutil.NoSuchProcess):
                process.kill()
        psutil.wait_procs(family, timeout=5)
