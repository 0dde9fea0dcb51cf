"""The command line of `python3 -m feedstock bundle`."""

from __future__ import annotations

import argparse
import os
import sys
from pathlib import Path

from recipe.repackage.platforms import GLIBC

from .. import ROOT
from ..bootstrap import toolchain


def _path(text: str) -> Path:
    if not text:
        raise argparse.ArgumentTypeError("the path is empty")
    # Not resolved, so that a link keeps the name by which the user knows it.
    return Path(os.path.abspath(os.path.expanduser(text)))


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("config", metavar="CONFIG", help="the machine to install on: linux_aarch64 or linux_64")
    add("specs", nargs="*", default=[], metavar="SPEC", help="default: ray-rllib-torch")
    add("--python", metavar="3.11|3.12|3.13", help="default: 3.11")
    add(
        "--channel",
        type=_path,
        default=ROOT / "build_artifacts",
        metavar="DIR",
        help="where Ray's packages are, or are to be built (default: build_artifacts/)",
    )
    add("--output", type=_path, metavar="FILE.sh", help="default: PACKAGE-PLATFORM.sh")
    add("--lock", type=_path, metavar="FILE", help="take the packages of an earlier bundle")
    add(
        "--add",
        type=_path,
        action="append",
        default=[],
        metavar="PATH",
        help="a file or folder to install in PREFIX/files/; may be repeated",
    )
    add("--glibc", metavar="VERSION", help=f"the board's glibc (default: {GLIBC})")
    add("--cuda", metavar="VERSION", help="the CUDA of the board's driver (default: no GPU)")
    add("--jetson", metavar="orin-6|orin-7.2|thor", help="this board's PyTorch, by its JetPack")
    add("--no-test", action="store_true", help="if Ray must be built first, skip its tests")


def run(options: argparse.Namespace) -> int:
    toolchain.enter(["-m", "feedstock", *sys.argv[1:]], only_to_build=True)

    from . import steps

    steps.bundle(options)
    return 0
