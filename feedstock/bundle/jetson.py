"""What to solve for on a Jetson. The builds are those that rllib-doctor recommends."""

from __future__ import annotations

import re
import shlex
import sys
from dataclasses import dataclass

from .. import RECIPE
from ..artifacts.packages import name_of
from ..bootstrap.errors import FeedstockError

# The chip, the release of Jetson Linux, and the glibc of that release's Ubuntu.
BOARDS = {
    "orin-6": ("Orin", 36, "2.35"),
    "orin-7.2": ("Orin", 39, "2.39"),
    "thor": ("Thor", 38, "2.39"),
}
SPELLINGS = {
    "orin-6": r"orin6(\.\d+)*",
    "orin-7.2": r"orin7\.2(\.\d+)?",
    "thor": r"thor(7(\.\d+)*)?",
}
WITH_PYTORCH = {"pytorch", "ray-rllib-torch", "ray-torch"}


@dataclass(frozen=True)
class Board:
    specs: list[str]
    glibc: str

    @property
    def cuda(self) -> str:
        return next(s.partition("=")[2] for s in self.specs if name_of(s) == "cuda-version")

    def specs_beside(self, wanted: list[str]) -> list[str]:
        """A bundle that has no PyTorch does not get it from here."""
        with_pytorch = WITH_PYTORCH & set(map(name_of, wanted))
        return [spec for spec in self.specs if with_pytorch or name_of(spec) != "pytorch-gpu"]


def find(text: str, platform: str) -> Board:
    bare = re.sub(r"jetson|jetpack|jp|agx|nano|nx|[\s_:,-]", "", text.lower())
    name = next((name for name, like in SPELLINGS.items() if re.fullmatch(like, bare)), None)
    if name is None:
        raise FeedstockError(
            f"--jetson takes {', '.join(BOARDS)}, not '{text}'. The number is the JetPack. No GPU "
            "build suits an older one: there, use --glibc 2.31 (JetPack 5) or 2.27 (JetPack 4)."
        )
    if platform != "linux-aarch64":
        raise FeedstockError(f"A Jetson is linux_aarch64, not {platform}. Name that config.")
    chip, release, glibc = BOARDS[name]
    sys.path.append(str(RECIPE / "src" / "ray-rllib"))
    from rllib_doctor.jetson import Jetson

    build = Jetson(chip, release).build
    assert build, f"rllib-doctor knows no build for {name}"
    return Board(shlex.split(build.specs), glibc)
