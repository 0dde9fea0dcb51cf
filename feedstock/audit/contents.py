"""Checks which files the packages hold."""

from __future__ import annotations

import mmap
import zipfile
import zlib
from pathlib import Path

from recipe.repackage import layout

from ..artifacts.packages import Package


def _in_site_packages(path: str) -> str:
    return path.partition("/site-packages/")[2]


def shared_files(packages: list[Package]) -> list[str]:
    owners: dict[str, str] = {}
    return [
        f"{path} is in both {owners[path]} and {package.name}"
        for package in packages
        for path in package.paths
        if owners.setdefault(path, package.name) != package.name
    ]


def lost_files(packages: list[Package], project: str, wheel: Path) -> list[str]:
    packaged = {_in_site_packages(path) for package in packages for path in package.paths}
    with zipfile.ZipFile(wheel) as archive:
        names = [member.filename for member in archive.infolist() if not member.is_dir()]
    return [
        f"{name} of the {project} wheel is in no package, and layout.py gives no reason"
        for name in names
        if name not in packaged and not layout.drop_reason(name)
    ]


def leaked_paths(packages: list[Package], build_paths: list[Path]) -> list[str]:
    # A folder such as /src is too common a word to look for.
    needles = [bytes(path) + b"/" for path in build_paths if len(path.parts) > 2]
    problems = []
    for package in packages:
        for path, entry in package.paths.items():
            # conda rewrites a registered placeholder when it installs the file.
            if "prefix_placeholder" in entry or not entry["size_in_bytes"]:
                continue
            with (
                (package.root / path).open("rb") as file,
                mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content,
            ):
                problems += [
                    f"{package.name}: {path} names the build path {needle.decode()}"
                    for needle in needles
                    if content.find(needle) >= 0
                ]
    return problems


def changed_from_wheel(package: Package, path: str, wheels: dict[str, Path]) -> list[str]:
    for wheel in wheels.values():
        with zipfile.ZipFile(wheel) as archive:
            member = archive.NameToInfo.get(_in_site_packages(path))
        if member and zlib.crc32((package.root / path).read_bytes()) == member.CRC:
            return []
    return ["differs from the wheel's copy"]
