"""What a bundle is to hold and for which machine, checked before anything is fetched."""

from __future__ import annotations

import argparse
import re
from dataclasses import dataclass

from rattler.exceptions import InvalidMatchSpecError

from recipe.repackage.platforms import GLIBC, PLATFORMS

from ..artifacts.packages import name_of
from ..bootstrap import configs
from ..bootstrap.errors import FeedstockError
from . import jetson

DEFAULT_SPEC = "ray-rllib-torch"
# With no # or brace, which constructor would evaluate in its settings.
SPEC = re.compile(r"""\w[\w.-]*([ =<>!~\[][\w .*=<>!~,|+()\[\]'"-]*)?""", re.ASCII)


@dataclass(frozen=True)
class Request:
    platform: str
    python: str
    specs: list[str]
    glibc: str
    cuda: str | None

    @property
    def config(self) -> configs.Config:
        return configs.find(self.platform, self.python)

    def __str__(self) -> str:
        cuda = f"CUDA {self.cuda}" if self.cuda else "no GPU"
        machine = f"{self.platform}, Python {self.python}, glibc {self.glibc}, {cuda}"
        return f"{' '.join(self.specs)} ({machine})"


def from_options(options: argparse.Namespace, earlier: Request | None = None) -> Request:
    """`earlier`, a lock's request, supplies whatever the options leave out."""
    specs = [clean_spec(spec) for spec in options.specs]
    specs = specs or (earlier.specs if earlier else [DEFAULT_SPEC])
    config = _config(options.config, options.python, specs, earlier)
    glibc, cuda = (earlier.glibc, earlier.cuda) if earlier else (GLIBC, None)
    if options.jetson is not None:
        board = jetson.find(options.jetson, config.platform)
        specs = list(dict.fromkeys([*specs, *board.specs_beside(specs)]))
        glibc, cuda = board.glibc, board.cuda
    if options.glibc is not None:
        glibc = _version(options.glibc, "glibc", r"\d+\.\d+", "2.35", "getconf GNU_LIBC_VERSION")
    if options.cuda is not None:
        cuda = _version(options.cuda, "cuda", r"\d+(?:\.\d+)?", "12.6", "nvidia-smi")
    return Request(config.platform, config.python, specs, glibc, cuda)


def clean_spec(text: str) -> str:
    # The spec is not repeated here, since an address may hold a password.
    if re.search(r"[/\\@]|::|channel *=|\.(conda|tar\.bz2)\s*$", text):
        raise FeedstockError(
            "A SPEC names a package, not a channel, an address or a file. Packages come from "
            "conda-forge and from --channel; add a file with --add."
        )
    spec = re.sub(r"^[\w.-]+", lambda name: name[0].lower(), " ".join(text.split()))
    try:
        if SPEC.fullmatch(spec) and name_of(spec):
            return spec
    except InvalidMatchSpecError:
        pass
    raise FeedstockError(f"'{text}' is not a conda spec. Write it like numpy or 'numpy>=2'.")


def _config(
    name: str, python: str | None, specs: list[str], earlier: Request | None
) -> configs.Config:
    in_specs = (re.match(r"python[ =]+(3\.\d+)", spec) for spec in specs)
    python = python or next((found[1] for found in in_specs if found), None)
    if earlier and not python and "python" not in name.lower():
        python = earlier.python
    config, *more = configs.select(name, python)
    if more:
        raise FeedstockError("A bundle has one Python. Name it with --python.")
    if PLATFORMS[config.platform].system != "linux":
        raise FeedstockError(
            f"Bundles are for Linux, not {config.platform}. On a Mac, use "
            "`python3 build-locally.py --install PREFIX`."
        )
    return config


def _version(text: str, flag: str, pattern: str, example: str, command: str) -> str:
    found = re.fullmatch(rf"(?:{flag})?[ =-]*({pattern})(?:\.\d+)?", text.strip().lower())
    if not found:
        raise FeedstockError(
            f"--{flag} takes a version such as {example}, not '{text}'. "
            f"On the board, `{command}` prints it."
        )
    return found[1]
