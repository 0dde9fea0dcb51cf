"""The build configurations in .ci_support/, and how users name them."""

from __future__ import annotations

import fnmatch
import platform
import re
import sys
from dataclasses import dataclass
from pathlib import Path

from recipe.repackage.platforms import PLATFORMS

from .. import ROOT
from .errors import FeedstockError

DEFAULT_PYTHON = "3.11"


@dataclass(frozen=True)
class Config:
    name: str
    platform: str
    python: str

    @property
    def file(self) -> Path:
        return ROOT / ".ci_support" / f"{self.name}.yaml"

    def __str__(self) -> str:
        return f"{self.platform}, Python {self.python}"


def host_platform() -> str:
    system = {"Linux": "linux", "Darwin": "osx"}.get(platform.system(), platform.system())
    machine = {"x86_64": "64"}.get(platform.machine(), platform.machine())
    # An Intel Python on Apple silicon reports x86_64, but the kernel's version tells.
    if system == "osx" and "ARM64" in platform.version():
        machine = "arm64"
    return f"{system}-{machine}".lower()


def all_configs() -> list[Config]:
    names = sorted(file.stem for file in (ROOT / ".ci_support").glob("*.yaml"))
    found = (re.fullmatch(r"(\w+)_python(3\.\d+)\..*", name) for name in names)
    return [Config(m[0], m[1].replace("_", "-"), m[2]) for m in found if m]


def find(platform_name: str, python: str) -> Config:
    return select(platform_name, python)[0]


def matching(pattern: str | None) -> list[Config]:
    configs = [c for c in all_configs() if fnmatch.fnmatch(c.name, (pattern or "*").lower())]
    if not configs:
        raise FeedstockError(f"No config matches '{pattern}'. --list shows them all.")
    return configs


def _platform(name: str) -> str:
    name = re.sub(r"[_ ]", "-", name)
    return next((key for key, known in PLATFORMS.items() if name in known.aliases), name)


def _python(version: str) -> str:
    """3.12 for 312, py312, cp312, python3.12, 3.12.4 and 3.12.*."""
    version = version.strip().lower()
    found = re.fullmatch(r"(?:python|py|cp)?[ =]*3\.?(\d+)(?:\.(?:\d+|\*|x))?", version)
    return f"3.{found[1]}" if found else version


def select(name: str | None, python: str | None, pattern: str | None = None) -> list[Config]:
    configs = matching(pattern)
    python = python if python is None else _python(python)
    if name is None and pattern is None:
        name = host_platform()
    if name is not None:
        wanted = Path(name.strip()).name.lower().removesuffix(".yaml")
        named = [c for c in configs if wanted == c.name or _platform(wanted) == c.platform]
        if not named:
            platforms = sorted({c.platform.replace("-", "_") for c in configs})
            raise FeedstockError(
                f"There is no config '{name}'. Choose {', '.join(platforms)}, "
                "or a full name from --list."
            )
        configs = named
        if python is None and len(configs) > 1:
            configs = [c for c in configs if c.python == DEFAULT_PYTHON] or configs
    if python == "all":
        return configs
    if python is not None:
        offered = ", ".join(sorted({c.python for c in configs}))
        configs = [c for c in configs if c.python == python]
        if not configs:
            raise FeedstockError(
                f"{name or pattern} is not built for Python {python}. Choose {offered}."
            )
    return configs if len(configs) == 1 else [_ask(configs)]


def _ask(configs: list[Config]) -> Config:
    menu = "\n".join(f"{n}. {config.name}" for n, config in enumerate(configs, 1))
    try:
        answer = input(f"{menu}\n> ").strip() if sys.stdin.isatty() else ""
    except EOFError:
        answer = ""
    if not (answer.isdigit() and 1 <= int(answer) <= len(configs)):
        raise FeedstockError(f"Several configs match. Name one of:\n{menu}")
    return configs[int(answer) - 1]
