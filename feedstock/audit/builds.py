"""Tells the files of a channel that this recipe can answer for from the others."""

from __future__ import annotations

import re
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from recipe.repackage.platforms import PLATFORMS

from ..artifacts import recipe_files
from ..artifacts.channel import WHEELS
from ..bootstrap import configs
from ..bootstrap.configs import Config
from ..bootstrap.errors import FeedstockError

# The packages of one build end their names alike.
PACKAGE = re.compile(
    r"(?P<name>.+)-(?P<version>[^-]+)-(?:generic_|mps_|metal_)?"
    r"(?P<ending>py3(?P<minor>\d+)_(?:h\w+_)?(?P<number>\d+)\.conda)"
)


@dataclass(frozen=True)
class Build:
    config: Config
    ending: str
    number: int
    archives: list[Path]
    wheel: Path | None


def sort_out(channel: Path) -> tuple[list[Build], list[Path]]:
    """The builds of this release, and the other files: older releases, or a team's own."""
    patterns = [f"{p}/*{kind}" for p in (*PLATFORMS, "noarch") for kind in (".conda", ".tar.bz2")]
    files = sorted(f for pattern in (*patterns, f"{WHEELS}/*.whl") for f in channel.glob(pattern))
    if not files:
        raise FeedstockError(f"{channel} holds no packages. Name the folder above linux-64/.")
    release = recipe_files.variable("release")
    builds = _builds(files, release)
    if not builds:
        raise FeedstockError(
            f"The packages in {channel} were not made from the pinned wheels of Ray {release}, "
            "so there is nothing to compare them with. Audit them with the checkout that made them."
        )
    # An earlier build may have divided Ray's files by other rules.
    oldest = min(int(recipe_files.variable("build_number")), max(b.number for b in builds))
    builds = [build for build in builds if build.number >= oldest]
    audited = {file for build in builds for file in (*build.archives, build.wheel)}
    return builds, [file for file in files if file not in audited]


def _builds(files: list[Path], release: str) -> list[Build]:
    outputs = recipe_files.output_names()
    together = defaultdict(list)
    for file in files:
        found = PACKAGE.fullmatch(file.name)
        if found and found["name"] in outputs and file.parent.name in PLATFORMS:
            together[file.parent.name, *found.group("minor", "ending", "number")].append(file)

    builds = []
    for (platform, minor, ending, number), archives in together.items():
        # TensorFlow's packages have versions of their own.
        if any(f"-{release}-" in archive.name for archive in archives):
            tag = rf"cp3{minor}-cp3{minor}-{PLATFORMS[platform].wheel_tag_pattern}"
            name = rf"ray-{re.escape(release)}\+{number}-{tag}\.whl"
            wheel = next((file for file in files if re.fullmatch(name, file.name)), None)
            config = configs.find(platform, f"3.{minor}")
            builds.append(Build(config, ending, int(number), archives, wheel))
    return builds
