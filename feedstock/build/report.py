"""What a build ends with: a table of the packages, and how to install them."""

from __future__ import annotations

import shlex
from collections.abc import Sequence
from pathlib import Path

from ..artifacts.packages import Package
from ..bootstrap.configs import Config, host_platform
from .package_tests import Outcome

FLAVOURS = ("ray-rllib-torch", "ray-rllib-tf")


def table(rows: Sequence[Sequence[str]]) -> str:
    widths = [max(len(cell) for cell in column) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def summary(packages: list[Package], outcomes: dict[str, Outcome], config: Config) -> str:
    rows = [(f"package ({config.platform})", "size", "test")]
    for package in packages:
        size = f"{package.archive.stat().st_size / 1e6:6.2f} MB"
        rows.append((package.archive.stem, size, outcomes[package.name].summary))
    details = [f"{name}: {o.detail}" for name, o in outcomes.items() if o.detail]
    return "\n\n".join([table(rows), *details])


def install_lines(packages: list[Package], channel: Path, config: Config, exact: bool) -> str:
    """`exact` names the build, which a channel with several origins of Ray needs."""
    native = config.platform == host_platform()
    where = "" if native else f" on a {config.platform} machine (copy the channel there)"
    lines = [f"Install{where} with one of:"]
    for package in reversed(packages):
        if package.name in FLAVOURS:
            command = ["conda", "create", "-n", package.name.removeprefix("ray-")]
            command += ["--override-channels", "-c", channel.as_uri(), "-c", "conda-forge"]
            command += ["--strict-channel-priority", f"python={config.python}"]
            lines.append("  " + shlex.join([*command, package.spec if exact else package.name]))
    return "\n".join(lines)


def wheel_lines(wheel: Path, packages: list[Package]) -> str:
    version = wheel.name.split("-")[1]
    lines = [f"The wheel has the version {version}. Install it with one of:"]
    for package in reversed(packages):
        if package.name in FLAVOURS:
            extra = package.name.removeprefix("ray-")
            lines.append("  " + shlex.join(["pip", "install", f"{wheel}[{extra}]"]))
    return "\n".join(lines)
