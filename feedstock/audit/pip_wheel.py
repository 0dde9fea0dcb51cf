"""Checks our wheel against Ray's, and against the audited conda packages of the same build."""

from __future__ import annotations

import csv
import io
import re
import zipfile
import zlib
from collections.abc import Iterator
from email import message_from_bytes
from pathlib import Path

from packaging.metadata import Metadata
from packaging.utils import parse_wheel_filename

from recipe.repackage import digest, layout, pip_wheel
from recipe.repackage.platforms import PLATFORMS

from ..artifacts.packages import Package
from . import elf, macho

Files = dict[str, bytes]


def problems(wheel: Path, upstream: Path, packages: list[Package], platform: str) -> list[str]:
    ours = [package for package in packages if package.name in pip_wheel.OUTPUTS]
    dist_info = "-".join(wheel.name.split("-")[:2]) + ".dist-info/"
    try:
        with zipfile.ZipFile(wheel) as archive:
            files = {name: archive.read(name) for name in archive.namelist()}
            executable = _executable(archive)
        found = [
            *_record(files, dist_info),
            *_metadata(files, dist_info, wheel.name, platform),
            *_commands(files[f"{dist_info}entry_points.txt"].decode(), ours),
            *_beside_packages(files, dist_info, ours),
            *_beside_upstream(files, executable, upstream, platform),
        ]
    except (zipfile.BadZipFile, zlib.error, KeyError) as error:
        found = [f"it is damaged ({error})"]
    return [f"{wheel.name}: {problem}" for problem in found]


def _executable(archive: zipfile.ZipFile) -> set[str]:
    return {member.filename for member in archive.infolist() if member.external_attr >> 16 & 0o111}


def _is_binary(content: bytes) -> bool:
    return content[:4] in (elf.MAGIC, *macho.MAGICS)


def _record(files: Files, dist_info: str) -> Iterator[str]:
    record = f"{dist_info}RECORD"
    stated = {row[0]: row for row in csv.reader(files[record].decode().splitlines())}
    for name in sorted((stated.keys() | files.keys()) - {record}):
        if name not in files or stated.get(name) != pip_wheel.record_row(name, files[name]):
            yield f"RECORD is wrong about {name}"


def _metadata(files: Files, dist_info: str, file_name: str, platform: str) -> Iterator[str]:
    name, version, _, tags = parse_wheel_filename(file_name)
    stated = message_from_bytes(files[f"{dist_info}WHEEL"]).get_all("Tag", [])
    if set(stated) != set(map(str, tags)):
        yield f"WHEEL states other tags than the file's name: {', '.join(stated)}"
    if not all(re.fullmatch(PLATFORMS[platform].wheel_tag_pattern, t.platform) for t in tags):
        yield f"its tag is not for {platform}"
    try:
        metadata = Metadata.from_email(files[f"{dist_info}METADATA"])
    except ExceptionGroup as errors:
        yield from (f"METADATA is not valid: {error}" for error in errors.exceptions)
        return
    if (metadata.name, metadata.version) != (name, version) or not version.local:
        yield f"METADATA names {metadata.name} {metadata.version}, which is not this build"
    for licence in metadata.license_files or ():
        if f"{dist_info}licenses/{licence}" not in files:
            yield f"the licence {licence} is missing"


def _commands(entry_points: str, packages: list[Package]) -> Iterator[str]:
    for path in (path for package in packages for path in package.paths):
        if path.startswith("bin/") and f"\n{path.removeprefix('bin/')} = " not in entry_points:
            yield f"it lacks the command {path.removeprefix('bin/')}"


def _beside_packages(files: Files, dist_info: str, packages: list[Package]) -> Iterator[str]:
    staged = dict(pip_wheel.staged_files([package.root for package in packages]))
    own = {str(name) for name, _ in digest.files(pip_wheel.OWN_FILES)}
    for name in sorted(staged.keys() | own | files.keys()):
        if name not in files:
            yield f"{name} is missing"
        elif name in staged:
            if not _is_binary(files[name]) and files[name] != staged[name].read_bytes():
                yield f"{name} differs from the conda package's copy"
        elif name not in own and not name.startswith(dist_info):
            yield f"{name} is in no conda package"


def _beside_upstream(
    files: Files, executable: set[str], upstream: Path, platform: str
) -> Iterator[str]:
    with zipfile.ZipFile(upstream) as archive:
        names = set(archive.namelist())
        for name in sorted(_executable(archive) & files.keys() - executable):
            yield f"{name} is not executable"
        for name in sorted(names - files.keys()):
            if name.startswith("ray/") and not name.endswith("/") and not layout.drop_reason(name):
                yield f"{name} of Ray's wheel is left out, and layout.py gives no reason"
        for name, content in files.items():
            if _is_binary(content) and (name not in names or archive.read(name) != content):
                yield f"{name} differs from the binary in Ray's wheel"
            elif content.startswith(elf.MAGIC):
                unfit = elf.machine_problems(io.BytesIO(content), name, platform)
                yield from (f"{name} {problem}" for problem in unfit)
