"""python3 -m feedstock audit: audits a channel's packages, however they were built."""

from __future__ import annotations

import argparse
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING

from .. import ROOT
from ..bootstrap import conda_settings
from ..bootstrap.errors import FeedstockError

if TYPE_CHECKING:
    from .builds import Build

# Where conda-smithy's script builds, in Docker.
DOCKER_ROOT = Path("/home/conda/feedstock_root")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("channel", type=Path, help="a folder such as build_artifacts")


def run(options: argparse.Namespace) -> int:
    # Only the toolchain has what this needs, and the options are parsed before it is entered.
    from .builds import sort_out

    builds, others = sort_out(options.channel.expanduser().resolve())
    if others:
        print(f"Leaving out {len(others)} files that are not of this release's pinned Ray:")
        _show([f"{file.parent.name}/{file.name}" for file in others])
    refused = False
    for build in builds:
        what = f"{len(build.archives)} packages" + (" and their wheel" if build.wheel else "")
        print(f"Auditing {what}: {build.config.platform}/*{build.ending}", flush=True)
        _show(problems := _problems(build))
        refused |= bool(problems)
    if refused:
        raise FeedstockError("The audit refused these packages. Do not upload them; build again.")
    print("The audit passed.")
    return 0


def _show(lines: list[str]) -> None:
    more = [f"and {len(lines) - 20} more"] if lines[20:] else []
    print("".join(f"  {line}\n" for line in [*lines[:20], *more]), end="")


def _problems(build: Build) -> list[str]:
    from conda_package_handling.exceptions import InvalidArchiveError

    from ..artifacts import recipe_files
    from ..artifacts.packages import Package
    from . import checks, pip_wheel

    cache, platform = conda_settings.cache(), build.config.platform
    wheels = {w.project: w.fetch(cache, w.pin()) for w in recipe_files.pinned_wheels(build.config)}
    with tempfile.TemporaryDirectory(dir=cache) as folder:
        try:
            packages = [Package.unpack(archive, Path(folder)) for archive in build.archives]
        except InvalidArchiveError as error:
            return [f"A package is damaged. {error}"]
        problems = checks.audit(packages, wheels, platform, [cache, ROOT, DOCKER_ROOT]).problems
        if build.wheel:
            problems += pip_wheel.problems(build.wheel, wheels["ray"], packages, platform)
        return problems
