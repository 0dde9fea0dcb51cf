"""Built conda packages, unpacked for inspection."""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from conda_package_handling.api import extract
from rattler import MatchSpec, Version


def name_of(spec: str) -> str:
    return str(MatchSpec(spec).name.normalized)


def with_siblings(name: str, depends: Mapping[str, Iterable[str]]) -> list[str]:
    """`name` and every package in `depends` that installing it brings."""
    found = [name]
    for package in found:
        needed = (name_of(spec) for spec in depends[package])
        found += [n for n in dict.fromkeys(needed) if n in depends and n not in found]
    return found


@dataclass(frozen=True)
class Package:
    archive: Path
    root: Path

    @classmethod
    def unpack(cls, archive: Path, folder: Path) -> Package:
        extract(str(archive), str(folder / archive.stem))
        return cls(archive, folder / archive.stem)

    def _info(self, name: str) -> Any:
        return json.loads((self.root / "info" / name).read_text())

    @cached_property
    def index(self) -> dict[str, Any]:
        return dict(self._info("index.json"))

    @cached_property
    def paths(self) -> dict[str, dict[str, Any]]:
        return {entry["_path"]: entry for entry in self._info("paths.json")["paths"]}

    @property
    def name(self) -> str:
        return str(self.index["name"])

    @property
    def spec(self) -> str:
        return "{name}={version}={build}".format(**self.index)

    @property
    def depends(self) -> list[str]:
        return list(self.index["depends"])

    @property
    def test_requires(self) -> list[str]:
        listed = (self.root / "info/test/test_time_dependencies.json").exists()
        return list(self._info("test/test_time_dependencies.json")) if listed else []

    def floor(self, virtual_package: str) -> tuple[int, ...]:
        """The oldest `__glibc` or `__osx` that it allows; (0,) if it names none."""
        specs = (MatchSpec(spec) for spec in self.depends if name_of(spec) == virtual_package)
        clauses = (clause for spec in specs for clause in (spec.version or "").split(","))
        oldest = (Version(c[2:]).as_major_minor() for c in clauses if c.startswith(">="))
        return max(filter(None, oldest), default=(0,))

    def brings(self, family: list[Package]) -> list[Package]:
        by_name = {package.name: package for package in family}
        depends = {package.name: package.depends for package in family}
        return [by_name[name] for name in with_siblings(self.name, depends)]

    def outside_requirements(self, family: list[Package]) -> list[str]:
        """What installing it needs from other channels."""
        ours = {package.name for package in family}
        specs = (spec for package in self.brings(family) for spec in package.depends)
        return [s for s in dict.fromkeys(specs) if name_of(s) not in ours and s[0] != "_"]
