"""The lock: every package of a bundle by its hash. docs/bundles.md describes the format."""

from __future__ import annotations

import json
import re
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from ..bootstrap.errors import FeedstockError
from .request import Request, clean_spec

FORMAT = 1
FORMAT_KEY = "bundle_lock_format"
CONDA_FORGE, LOCAL = "conda-forge", "local"

_WORD = r"\w[\w.+!-]*"
_VERSION = r"\d+(\.\d+)?"
# These become parts of paths, addresses and a script.
_PATTERNS = {
    "name": _WORD,
    "version": _WORD,
    "build": _WORD,
    "channel": f"{CONDA_FORGE}|{LOCAL}",
    "subdir": r"noarch|linux-\w+",
    "archive": r"conda|tar\.bz2",
    "sha256": r"[0-9a-f]{64}",
    "platform": r"linux-\w+",
    "python": _VERSION,
    "glibc": _VERSION,
    "cuda": _VERSION,
    "needs_glibc": r"\d+\.\d+",
}


@dataclass(frozen=True)
class Locked:
    name: str
    version: str
    build: str
    channel: str
    subdir: str
    archive: str
    sha256: str

    @property
    def file_name(self) -> str:
        return f"{self.name}-{self.version}-{self.build}.{self.archive}"


@dataclass(frozen=True)
class Lock:
    request: Request
    needs_glibc: str
    # It does the installing, and is not installed.
    micromamba: Locked
    packages: list[Locked]

    def text(self) -> str:
        return json.dumps({FORMAT_KEY: FORMAT, **asdict(self)}, indent=2) + "\n"


def read(file: Path) -> Lock:
    way_out = "Give --lock the .lock file that was written beside a bundle."
    try:
        # From bytes, json takes any byte-order mark and line ends.
        content = json.loads(file.read_bytes())
        version = content[FORMAT_KEY]
    except (ValueError, KeyError, TypeError):
        raise FeedstockError(f"{file} is damaged, or is not a bundle's lock. {way_out}") from None
    if isinstance(version, int) and version > FORMAT:
        raise FeedstockError(
            f"{file} has lock format {version}, and this feedstock reads format {FORMAT}. "
            "Update the feedstock."
        )
    try:
        return _parse(content)
    except KeyError as error:
        raise FeedstockError(f"{file} is damaged: it lacks {error}. {way_out}") from None
    except (ValueError, TypeError, FeedstockError) as error:
        raise FeedstockError(f"{file} is damaged: {str(error).rstrip('.')}. {way_out}") from None


def _field(entry: dict[str, Any], key: str) -> str:
    value = entry[key]
    if not (isinstance(value, str) and re.fullmatch(_PATTERNS[key], value, re.ASCII)):
        raise ValueError(f"{value!r} is no {key}")
    return value


def _locked(entry: dict[str, Any], platform: str) -> Locked:
    package = Locked(**{key: _field(entry, key) for key in Locked.__annotations__})
    if package.subdir not in (platform, "noarch"):
        raise ValueError(f"{package.name} is for {package.subdir}, not {platform}")
    return package


def _parse(content: dict[str, Any]) -> Lock:
    if content[FORMAT_KEY] != FORMAT:
        raise ValueError(f"{content[FORMAT_KEY]!r} is no format")
    asked = content["request"]
    request = Request(
        _field(asked, "platform"),
        _field(asked, "python"),
        [clean_spec(spec) for spec in asked["specs"]],
        _field(asked, "glibc"),
        None if asked["cuda"] is None else _field(asked, "cuda"),
    )
    packages = [_locked(entry, request.platform) for entry in content["packages"]]
    if not (request.specs and packages):
        raise ValueError("it names no package")
    if len({package.name for package in packages}) < len(packages):
        raise ValueError("it holds a package twice")
    micromamba = _locked(content["micromamba"], request.platform)
    return Lock(request, _field(content, "needs_glibc"), micromamba, packages)
