"""Chooses a bundle's packages for the board, taking nothing from this machine."""

from __future__ import annotations

import json
import re
import subprocess
from pathlib import Path
from typing import Any

from recipe.repackage.platforms import PLATFORMS

from ..bootstrap import conda_settings, locks, toolchain
from ..bootstrap.conda_settings import INDEX_TTL
from ..bootstrap.errors import FeedstockError
from ..bootstrap.process import Command, network_or_disk_trouble
from .lock_file import CONDA_FORGE, LOCAL, Lock, Locked
from .request import Request

# What conda-forge builds for where a package states nothing, as micromamba does not.
OLDEST_GLIBC = (2, 17)
# The kernel of the systems that came with glibc 2.28.
KERNEL = "4.18"

Record = dict[str, Any]


def solve(request: Request, channel: Path, work: Path, for_jetson: bool = False) -> Lock:
    # Through a link, because micromamba cannot read a folder whose path has a space.
    link = work / "own-channel"
    link.symlink_to(channel)
    own = [link.as_uri()] if (channel / "noarch" / "repodata.json").exists() else []

    records = _solve(request, request.specs, own, work)
    # A bundle gets Python only if something in it needs Python.
    names = {record["name"] for record in records}
    more = [f"python={request.python}"] if "python" in names else []
    if for_jetson:  # The CUDA builds of onnxruntime have kernels for servers alone.
        more += [f"{name}=*=*cpu" for name in sorted(names & {"onnxruntime", "onnxruntime-cpp"})]
    if more:
        records = _solve(request, [*request.specs, *more], own, work)
    pinned = locks.pinned("micromamba", toolchain.MICROMAMBA, request.platform)
    micromamba = next(r for r in _solve(request, pinned, [], work) if r["name"] == "micromamba")

    packages = [_locked(record, link) for record in sorted(records, key=lambda r: r["name"])]
    return Lock(request, glibc_floor([*records, micromamba]), _locked(micromamba, link), packages)


def glibc_floor(records: list[Record]) -> str:
    specs = (spec for record in records for spec in record["depends"] + record["constrains"])
    floors = (re.match(r"__glibc\b.*?>=(\d+)\.(\d+)", spec) for spec in specs)
    return "{}.{}".format(*max([OLDEST_GLIBC, *((int(f[1]), int(f[2])) for f in floors if f)]))


def _locked(record: Record, own_channel: Path) -> Locked:
    if not record.get("sha256"):
        raise FeedstockError(
            f"Its channel lists no sha256 for {record['fn']}. Ask for a newer one."
        )
    return Locked(
        record["name"],
        record["version"],
        record["build"],
        LOCAL if record["url"].startswith(f"{own_channel.as_uri()}/") else CONDA_FORGE,
        record["subdir"],
        "conda" if record["fn"].endswith(".conda") else "tar.bz2",
        record["sha256"],
    )


def _solve(request: Request, specs: list[str], own: list[str], work: Path) -> list[Record]:
    command: Command = [toolchain.tool("micromamba"), "create", "--dry-run", "--json"]
    command += ["--prefix", work / "solve", "--platform", request.platform]
    command += [*(f"--channel={url}" for url in own), *conda_settings.CONDA_FORGE]
    command += ["--strict-channel-priority", "--repodata-ttl", INDEX_TTL, *specs]
    board = {
        "CONDA_OVERRIDE_ARCHSPEC": PLATFORMS[request.platform].machine,
        "CONDA_OVERRIDE_CUDA": request.cuda or "",
        "CONDA_OVERRIDE_GLIBC": request.glibc,
        "CONDA_OVERRIDE_LINUX": KERNEL,
    }
    variables = {**conda_settings.mamba_variables(), **board}
    solver = subprocess.run(command, env=variables, capture_output=True, text=True, check=False)
    if solver.returncode == 0:
        return list(json.loads(solver.stdout)["actions"]["LINK"])
    if trouble := network_or_disk_trouble(solver.stdout + solver.stderr):
        raise FeedstockError(f"Could not ask conda-forge. {trouble}")
    raise FeedstockError(
        f"No set of packages gives {request}.\n{_explanation(solver)}\n"
        "Check the specs, and --python, --glibc and --cuda."
    )


def _explanation(solver: subprocess.CompletedProcess[str]) -> str:
    try:
        entries = json.loads(solver.stdout)["log_history"]
        return next(str(e["message"]) for e in entries if e["level"] in ("error", "critical"))
    except (ValueError, KeyError, StopIteration):  # It stopped before it could report.
        return (solver.stderr or solver.stdout).strip()
