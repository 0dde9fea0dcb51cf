"""Where Ray's wheel comes from, checked before anything is built."""

from __future__ import annotations

import contextlib
import hashlib
import os
import re
import subprocess
from dataclasses import dataclass, field
from pathlib import Path

from . import wheel_file
from .configs import Config, host_platform
from .errors import FeedstockError

GIB = 1 << 30
MEMORY_TO_COMPILE_GB = 8
# One of Ray's C++ files takes about 2 GB to compile; Bazel's server takes as much.
GIB_PER_JOB = 2

OPTIONAL_PARTS = {
    "RAY_WHEEL_LACKS_JAR": "ray/jars/ray_dist.jar",
    "RAY_WHEEL_LACKS_DASHBOARD": "ray/dashboard/client/build/index.html",
}


@dataclass(frozen=True)
class Origin:
    """The recipe's `ray_origin`, and the variables that it reads for it."""

    kind: str = "pinned"
    variables: dict[str, str] = field(default_factory=dict)
    # Differs whenever that Ray does.
    identity: str = ""


def choose(wheel: Path | None, checkout: str | None, configs: list[Config]) -> Origin:
    if wheel is not None:
        if len(configs) > 1:
            raise FeedstockError("A wheel is for one Python. Name it with --python.")
        return from_wheel(wheel.expanduser().resolve(), configs[0])
    if checkout is not None:
        return from_source(Path(checkout).expanduser().resolve() if checkout else None, configs[0])
    return Origin()


def from_wheel(wheel: Path, config: Config) -> Origin:
    file = wheel_file.read(wheel, config)
    variables = {"RAY_WHEEL": str(wheel), "RAY_VERSION": file.version}
    variables.update({v: "1" for v, part in OPTIONAL_PARTS.items() if part not in file.names})
    variables["RAY_SYSTEM_FLOOR"] = file.oldest_system
    return Origin("wheel", variables, file.digest)


def memory_bytes() -> int:
    limits = [os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")]
    with contextlib.suppress(OSError, ValueError):
        limits.append(int(Path("/sys/fs/cgroup/memory.max").read_text()))
    return min(limits)


def from_source(checkout: Path | None, config: Config) -> Origin:
    way_out = "Drop --from-source to package Ray's official wheel instead."
    if config.platform != host_platform():
        raise FeedstockError(
            f"Ray compiles only natively, and this machine is {host_platform()}, "
            f"not {config.platform}. {way_out}"
        )
    # The kernel keeps some of a machine's memory, so count in decimal gigabytes.
    if memory_bytes() < MEMORY_TO_COMPILE_GB * 10**9:
        raise FeedstockError(
            f"Compiling Ray needs {MEMORY_TO_COMPILE_GB} GB of memory, and this machine "
            f"has {memory_bytes() / 10**9:.1f} GB. {way_out}"
        )
    jobs = min(os.cpu_count() or 1, memory_bytes() // (GIB_PER_JOB * GIB) - 1)
    variables = {"RAY_BAZEL_JOBS": str(jobs)}
    if checkout is None:
        return Origin("source", variables)
    return Origin("source", {**variables, **_read_checkout(checkout)}, _identify(checkout))


def _identify(checkout: Path) -> str:
    """A digest of the commit, and of every file that differs from it."""

    def git(*arguments: str) -> bytes:
        return subprocess.check_output(["git", "--no-optional-locks", *arguments], cwd=checkout)

    digest = hashlib.sha256(git("rev-parse", "HEAD") + git("diff-index", "-p", "--binary", "HEAD"))
    for name in git("ls-files", "-z", "--others", "--exclude-standard").split(b"\0"):
        if (file := checkout / os.fsdecode(name)).is_file():
            digest.update(name + file.read_bytes())
    return digest.hexdigest()


def _read_checkout(checkout: Path) -> dict[str, str]:
    version_file = checkout / "python" / "ray" / "_version.py"
    bazel_file = checkout / ".bazelversion"
    for needed in (version_file, bazel_file, checkout / "python" / "setup.py"):
        if not needed.is_file():
            raise FeedstockError(
                f"{checkout} is not a checkout of Ray: it has no "
                f"{needed.relative_to(checkout)}. Name the top folder of a clone."
            )
    version = re.search(r'^version = "(.+)"', version_file.read_text(), re.MULTILINE)
    head = subprocess.run(
        ["git", "-C", str(checkout), "rev-parse", "HEAD"],
        capture_output=True,
        text=True,
        check=False,
    )
    if not version or head.returncode:
        raise FeedstockError(
            f"Could not read the version and git commit of {checkout}. Use a git clone."
        )
    return {
        "RAY_CHECKOUT": str(checkout),
        "RAY_VERSION": version[1],
        "RAY_COMMIT": head.stdout.strip(),
        "RAY_BAZEL_VERSION": bazel_file.read_text().strip(),
    }
