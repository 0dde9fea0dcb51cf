"""Where Ray's wheel comes from, checked before anything is built."""

from __future__ import annotations

import contextlib
import os
import re
import subprocess
import zipfile
import zlib
from dataclasses import dataclass, field
from email import message_from_bytes
from pathlib import Path

from recipe.repackage.platforms import PLATFORMS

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


def choose(wheel: Path | None, checkout: str | None, configs: list[Config]) -> Origin:
    if wheel is not None:
        if len(configs) > 1:
            raise FeedstockError("A wheel is for one Python. Name it with --python.")
        return from_wheel(wheel.resolve(), configs[0])
    if checkout is not None:
        return from_source(Path(checkout).resolve() if checkout else None, configs[0])
    return Origin()


def from_wheel(wheel: Path, config: Config) -> Origin:
    if not wheel.is_file():
        raise FeedstockError(f"There is no file {wheel}. Give --wheel a Ray wheel.")
    try:
        with zipfile.ZipFile(wheel) as archive:
            if damaged := archive.testzip():
                raise zipfile.BadZipFile(f"bad checksum of {damaged}")
            return _describe(wheel, archive, config)
    except (zipfile.BadZipFile, zlib.error, EOFError) as error:
        raise FeedstockError(
            f"{wheel.name} is truncated or not a wheel ({error}). Fetch or build it again."
        ) from None


def _describe(wheel: Path, archive: zipfile.ZipFile, config: Config) -> Origin:
    names = archive.namelist()
    info = [n for n in names if re.fullmatch(r"ray-[^/-]+\.dist-info/(METADATA|WHEEL)", n)]
    if len(info) != 2 or "ray/_raylet.so" not in names:
        raise FeedstockError(
            f"{wheel.name} is not a wheel of Ray with its compiled core. "
            "Give --wheel a file such as `pip download ray` fetches."
        )
    metadata, wheel_info = (message_from_bytes(archive.read(n)) for n in sorted(info))
    python, _, platform_tag = f"{wheel_info['Tag']}--".split("-")[:3]
    fits = [n for n, p in PLATFORMS.items() if re.fullmatch(p.wheel_tag_pattern, platform_tag)]
    if config.platform not in fits:
        advice = f"Build {fits[0]} with it" if fits else "Use a wheel for that platform"
        raise FeedstockError(
            f"{wheel.name} is for {platform_tag}, not {config.platform}. {advice}."
        )
    if python != "cp" + config.python.replace(".", ""):
        raise FeedstockError(
            f"{wheel.name} is for Python 3.{python[3:]}, not {config.python}. "
            f"Pass --python 3.{python[3:]}, or use another wheel."
        )
    variables = {"RAY_WHEEL": str(wheel), "RAY_VERSION": metadata["Version"]}
    variables.update({v: "1" for v, part in OPTIONAL_PARTS.items() if part not in names})
    variables["RAY_SYSTEM_FLOOR"] = _system_floor(archive, platform_tag)
    return Origin("wheel", variables)


def _system_floor(archive: zipfile.ZipFile, platform_tag: str) -> str:
    """The oldest macOS or glibc that the wheel runs on, which its builder's machine set."""
    if platform_tag.startswith("macosx"):
        return ".".join(platform_tag.split("_")[1:3])
    binaries = (n for n in archive.namelist() if re.search(r"\.so$|/raylet$|/gcs_server$", n))
    needed = [
        int(minor)
        for name in binaries
        for minor in re.findall(rb"\0GLIBC_2\.(\d+)(?=\0)", archive.read(name))
    ]
    return f"2.{max([17, *needed])}"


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
    return Origin("source", {**variables, **(_read_checkout(checkout) if checkout else {})})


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
