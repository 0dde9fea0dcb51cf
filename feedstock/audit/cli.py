"""python3 -m feedstock audit: audits a channel's packages, however they were built."""

from __future__ import annotations

import argparse
import re
import tempfile
from collections import defaultdict
from pathlib import Path

from .. import ROOT
from ..bootstrap import conda_settings, configs
from ..bootstrap.configs import Config
from ..bootstrap.errors import FeedstockError

# The packages of one build end their names alike.
BUILD = re.compile(r"(?<!wheel_)(?<!source_)py3(\d+)_(h\w+_)?\d+\.conda$")
# Where conda-smithy's script builds, in Docker.
DOCKER_ROOT = Path("/home/conda/feedstock_root")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("channel", type=Path, help="a folder such as build_artifacts")


def run(options: argparse.Namespace) -> int:
    refused = False
    for (config, ending), archives in _builds(options.channel.expanduser().resolve()).items():
        print(f"Auditing {len(archives)} packages: {config.platform}/*{ending}", flush=True)
        problems = _problems(archives, config)
        more = [f"and {len(problems) - 20} more"] if problems[20:] else []
        print("".join(f"  {line}\n" for line in [*problems[:20], *more]), end="")
        refused |= bool(problems)
    if refused:
        raise FeedstockError("The audit refused these packages. Do not upload them; build again.")
    print("The audit passed.")
    return 0


def _builds(channel: Path) -> dict[tuple[Config, str], list[Path]]:
    from recipe.repackage.platforms import PLATFORMS

    from ..artifacts import recipe_files

    release = recipe_files.variable("release")
    builds = defaultdict(list)
    for platform in (*PLATFORMS, "noarch"):
        folder = channel / platform
        for archive in sorted([*folder.glob("*.conda"), *folder.glob("*.tar.bz2")]):
            build = BUILD.search(archive.name)
            if not build or not re.match(rf"tensorflow-|ray-.*-{release}-", archive.name):
                raise FeedstockError(
                    f"{archive} was not made from the pinned wheels of Ray {release}, so there "
                    "is nothing to compare it with. Audit a folder without it."
                )
            builds[configs.find(platform, f"3.{build[1]}"), build[0]].append(archive)
    if not builds:
        raise FeedstockError(f"{channel} holds no packages. Name the folder above linux-64/.")
    return builds


def _problems(archives: list[Path], config: Config) -> list[str]:
    # Only the toolchain has what these need, and the options are parsed before it is entered.
    from conda_package_handling.exceptions import InvalidArchiveError

    from ..artifacts import recipe_files
    from ..artifacts.packages import Package
    from . import checks as audit

    cache = conda_settings.cache()
    wheels = {w.project: w.fetch(cache, w.pin()) for w in recipe_files.pinned_wheels(config)}
    with tempfile.TemporaryDirectory(dir=cache) as folder:
        try:
            packages = [Package.unpack(archive, Path(folder)) for archive in archives]
        except InvalidArchiveError as error:
            return [f"A package is damaged. {error}"]
        return audit.audit(packages, wheels, config.platform, [cache, ROOT, DOCKER_ROOT]).problems
