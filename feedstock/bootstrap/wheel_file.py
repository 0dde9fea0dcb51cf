"""Reads a wheel that the user gave, and refuses one that the recipe cannot package."""

from __future__ import annotations

import hashlib
import re
import zipfile
import zlib
from dataclasses import dataclass
from email import message_from_bytes
from pathlib import Path, PurePosixPath

from recipe.repackage.platforms import PLATFORMS

from .configs import Config, all_configs
from .errors import FeedstockError

# Ray's own wheel unpacks to a tenth of this size, three times its own, in 5,000 files.
LARGEST_UNPACKED = 2 * 10**9
LARGEST_EXPANSION = 20
MOST_FILES = 50_000

BINARY = re.compile(r"\.so$|/raylet$|/gcs_server$")
REBUILD = "Fetch or build it again."


@dataclass(frozen=True)
class WheelFile:
    version: str
    names: list[str]
    # The oldest macOS or glibc that it runs on, which its builder's machine set.
    oldest_system: str
    digest: str


def read(wheel: Path, config: Config) -> WheelFile:
    if not wheel.is_file():
        raise FeedstockError(f"There is no file {wheel}. Give --wheel a Ray wheel.")
    try:
        with zipfile.ZipFile(wheel) as archive:
            _check_members(wheel, archive.infolist())
            version, platform_tag = _check_metadata(wheel, archive, config)
            glibc, digest = _scan(archive)
            names = archive.namelist()
    except (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError) as error:
        raise FeedstockError(
            f"{wheel.name} is truncated or not a wheel ({error}). {REBUILD}"
        ) from None
    macos = ".".join(platform_tag.split("_")[1:3])
    return WheelFile(version, names, macos if platform_tag.startswith("macosx") else glibc, digest)


def _check_members(wheel: Path, members: list[zipfile.ZipInfo]) -> None:
    unpacked = sum(member.file_size for member in members)
    limit = min(LARGEST_UNPACKED, max(LARGEST_EXPANSION * wheel.stat().st_size, 10**6))
    if unpacked > limit or len(members) > MOST_FILES:
        raise FeedstockError(
            f"{wheel.name} unpacks to {unpacked / 1e6:,.0f} MB in {len(members):,} files. The "
            f"limit is {LARGEST_EXPANSION} times its size, {LARGEST_UNPACKED // 10**9} GB and "
            f"{MOST_FILES:,} files. Give --wheel a release build of Ray."
        )
    for member in members:
        path = PurePosixPath(member.filename)
        if member.flag_bits & 1:
            fault = "is encrypted"
        elif member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            fault = "is compressed with another method than deflate"
        elif path.is_absolute() or ".." in path.parts:
            fault = f"has a file outside its own folder, {path}"
        else:
            continue
        raise FeedstockError(f"{wheel.name} {fault}, unlike a wheel that pip made. {REBUILD}")


def _check_metadata(wheel: Path, archive: zipfile.ZipFile, config: Config) -> tuple[str, str]:
    """Return the version and the platform tag."""
    names = archive.namelist()
    info = [n for n in names if re.fullmatch(r"ray-[^/-]+\.dist-info/(METADATA|WHEEL)", n)]
    if len(info) != 2 or "ray/_raylet.so" not in names:
        inner = next((name for name in names if name.endswith(".whl")), None)
        way_out = f"Unzip it, and give --wheel {inner}." if inner else ""
        raise FeedstockError(
            f"{wheel.name} is not a wheel of Ray with its compiled core. "
            + (way_out or "Give --wheel a file such as `pip download ray` fetches.")
        )
    metadata, wheel_info = (message_from_bytes(archive.read(n)) for n in sorted(info))
    version = str(metadata["Version"]).strip()
    if not re.fullmatch(r"\d[\w.+!]*", version):
        raise FeedstockError(f"{wheel.name} states no usable version. {REBUILD}")

    python_tag, _, platform_tag = f"{wheel_info['Tag'] or ''}--".split("-")[:3]
    platform_tag = platform_tag.partition(".")[0].strip()
    fits = [n for n, p in PLATFORMS.items() if re.fullmatch(p.wheel_tag_pattern, platform_tag)]
    if config.platform not in fits:
        advice = f"Build {fits[0]} with it" if fits else "Use a wheel for that platform"
        raise FeedstockError(
            f"{wheel.name} is for {platform_tag or 'no platform'}, not {config.platform}. {advice}."
        )
    python = re.sub(r"^cp3(\d+)$", r"3.\1", python_tag)
    if python != config.python:
        offered = sorted({other.python for other in all_configs()})
        advice = f"Use a wheel for Python {', '.join(offered[:-1])} or {offered[-1]}"
        if python in offered:
            advice = f"Pass --python {python}, or use another wheel"
        raise FeedstockError(f"{wheel.name} is for Python {python}, not {config.python}. {advice}.")
    return version, platform_tag


def _scan(archive: zipfile.ZipFile) -> tuple[str, str]:
    """Read every file, which checks it. Return the glibc that it needs, and a digest."""
    digest, minors = hashlib.sha256(), [17]
    for name in sorted(archive.namelist()):
        digest.update(name.encode() + b"\0")
        with archive.open(name) as member:
            overlap = b""
            while chunk := member.read(1 << 22):
                digest.update(chunk)
                if BINARY.search(name):
                    minors += map(int, re.findall(rb"\0GLIBC_2\.(\d{1,3})(?=\0)", overlap + chunk))
                    overlap = chunk[-16:]
    return f"2.{max(minors)}", digest.hexdigest()
