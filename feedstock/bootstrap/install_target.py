"""What --install is asked for, checked before anything is built."""

from __future__ import annotations

import os
import re
from dataclasses import dataclass
from pathlib import Path

from .configs import Config, host_platform
from .errors import FeedstockError

FLAVOURS = {"torch": "torch", "pytorch": "torch", "tf": "tf", "tensorflow": "tf"}
# The environment's own copy of the packages. It also marks the folder as ours.
CHANNEL = "ray-channel"
# micromamba drops the folder from a line `#!PREFIX/bin/python3.11` of more than 127 bytes.
LONGEST_PREFIX = 110


@dataclass(frozen=True)
class Target:
    prefix: Path
    flavour: str

    @property
    def package(self) -> str:
        return f"ray-rllib-{self.flavour}"

    @property
    def channel(self) -> Path:
        return self.prefix / CHANNEL


def installed(prefix: Path, name: str) -> str | None:
    """The installed package's `VERSION-BUILD`."""
    records = prefix.glob(f"conda-meta/{name}-[0-9]*.json")
    return next((record.stem.removeprefix(f"{name}-") for record in records), None)


def python_in(prefix: Path) -> str | None:
    build = installed(prefix, "python")
    return ".".join(build.split(".")[:2]) if build else None


def choose(prefix: Path, flavour: str | None, configs: list[Config]) -> Target:
    config = configs[0]
    if len(configs) > 1:
        raise FeedstockError("An environment has one Python. Name it with --python.")
    if config.platform != host_platform():
        raise FeedstockError(
            f"--install makes an environment for this machine, which is {host_platform()}, "
            f"not {config.platform}. Name no platform, or drop --install to build a channel."
        )
    _require_ours_or_empty(prefix)
    present = next((f for f in ("torch", "tf") if installed(prefix, f"ray-rllib-{f}")), None)
    wanted = FLAVOURS[flavour] if flavour else present or "torch"
    if present not in (None, wanted):
        raise FeedstockError(
            f"{prefix} holds ray-rllib-{present}, and an environment has one flavour. "
            "Give --install another folder."
        )
    if python_in(prefix) not in (None, config.python):
        raise FeedstockError(
            f"{prefix} has Python {python_in(prefix)}, not {config.python}. "
            "Drop --python, or give --install another folder."
        )
    return Target(prefix, wanted)


def _require_plain_path(prefix: Path) -> None:
    """As bundle/guard.sh does. Packages write the path into scripts, with no quotes around it."""
    special = re.search(r"""[\s"'`\\$&|;:<>()*?\[#%,{}]""", str(prefix))
    if special:
        what = "a space" if special[0].isspace() else f"the character {special[0]}"
        raise FeedstockError(
            f"A conda environment's commands do not start in '{prefix}', because the path has "
            f"{what}. Give --install a folder without one, such as ~/rllib."
        )
    if len(bytes(prefix)) > LONGEST_PREFIX:
        raise FeedstockError(
            f"A conda environment's commands do not start in '{prefix}', because the path is "
            f"longer than {LONGEST_PREFIX} bytes. Give --install a shorter one, such as ~/rllib."
        )


def _require_ours_or_empty(prefix: Path) -> None:
    # An environment that an earlier release made can still be updated.
    if not os.path.isdir(prefix / CHANNEL):
        _require_plain_path(prefix)
    way_out = "Give --install a new or empty folder."
    if prefix.exists() and not prefix.is_dir():
        raise FeedstockError(f"{prefix} is a file. {way_out}")
    if prefix.exists() and any(prefix.iterdir()) and not (prefix / CHANNEL).is_dir():
        raise FeedstockError(f"{prefix} holds files that --install did not put there. {way_out}")
    nearest = next(folder for folder in (prefix, *prefix.parents) if folder.exists())
    if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
        raise FeedstockError(f"{nearest} is not a folder that you may write to. {way_out}")
