"""Joins the trees that were staged for the conda packages into one wheel for pip and uv."""

from __future__ import annotations

import base64
import csv
import hashlib
import io
import json
import re
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from . import digest, layout, pip_metadata

# The outputs whose files it holds. The flavours' files give way to those in recipe/pip/.
OUTPUTS = ("ray-core", "ray-java", "ray-rllib", "ray-rllib-export")
OWN_FILES = Path(__file__).parents[1] / "pip"

_DIST_INFO = re.compile(r"ray-[^/]+\.dist-info/")
# The earliest time that a zip file can state.
_NO_TIME = (1980, 1, 1, 0, 0, 0)


def write(
    upstream: Path, outputs: Sequence[Path], versions: Mapping[str, str], folder: Path
) -> Path:
    """`outputs` are the unpacked conda packages, and `versions` those that the recipe pins."""
    with zipfile.ZipFile(upstream) as archive:
        files = {str(name): content for name, content in digest.files(OWN_FILES)}
        for name, path in staged_files(outputs):
            content = path.read_bytes()
            # conda's copies are stripped, and look for conda's C++ runtime.
            files[name] = archive.read(name) if content.startswith(b"\x7fELF") else content
        executable = {m.filename for m in archive.infolist() if m.external_attr >> 16 & 0o111}
        stock = {
            found.string[found.end() :]: archive.read(found.string).decode()
            for found in map(_DIST_INFO.match, archive.namelist())
            if found and not found.string.endswith("/")
        }

    version = _version(stock["METADATA"], json.loads(files[layout.BUILD_FILE]))
    tag = _tag(upstream, stock["WHEEL"])
    dist_info = f"ray-{version}.dist-info"
    described = _describe(stock, outputs, version, tag, versions)
    # An installer expects the metadata at the end.
    files = dict(sorted(files.items())) | {f"{dist_info}/{n}": c for n, c in described.items()}
    files[f"{dist_info}/RECORD"] = _record(files, f"{dist_info}/RECORD")

    wheel = folder / f"ray-{version}-{tag}.whl"
    with zipfile.ZipFile(wheel, "w") as archive:
        for name, content in files.items():
            member = zipfile.ZipInfo(name, _NO_TIME)
            member.external_attr = (0o100755 if name in executable else 0o100644) << 16
            archive.writestr(member, content, zipfile.ZIP_DEFLATED)
    return wheel


def staged_files(outputs: Sequence[Path]) -> Iterator[tuple[str, Path]]:
    """Each file that the wheel takes from them, by its name in site-packages."""
    for site_packages in (s for root in outputs for s in root.glob("lib/python*/site-packages")):
        for path in site_packages.rglob("*"):
            name = path.relative_to(site_packages).as_posix()
            if path.is_file() and path.suffix != ".pyc" and not _DIST_INFO.match(name):
                yield name, path


def record_row(name: str, content: bytes) -> list[str]:
    hashed = base64.urlsafe_b64encode(hashlib.sha256(content).digest()).rstrip(b"=")
    return [name, f"sha256={hashed.decode()}", str(len(content))]


def _version(metadata: str, build: Mapping[str, object]) -> str:
    release = re.findall(r"(?m)^Version: ([^+\s]+)", metadata)[0]
    # A word sorts below a number, so no installer prefers another origin to the pinned one.
    origin = "" if build["origin"] == "pinned" else f"{build['origin']}."
    return f"{release}+{origin}{build['number']}"


def _tag(upstream: Path, wheel_info: str) -> str:
    """Only the file name of Ray's official wheel says manylinux. A user's may have any name."""
    named = re.findall(r"-(cp\d+-cp\d+-[\w.]+)\.whl$", upstream.name)
    return str([*named, *re.findall(r"(?m)^Tag: (\S+)", wheel_info)][0])


def _describe(
    stock: Mapping[str, str],
    outputs: Sequence[Path],
    version: str,
    tag: str,
    versions: Mapping[str, str],
) -> dict[str, bytes]:
    """The files of the dist-info folder, but for RECORD."""
    licences, texts = set(), {}
    for root in outputs:
        index, folder = json.loads((root / "info/index.json").read_text()), root / "info/licenses"
        licences.add(index["license"])
        for path in filter(Path.is_file, folder.rglob("*")):
            texts[f"{index['name']}/{path.relative_to(folder).as_posix()}"] = path.read_bytes()
    interpreter, _, platforms = tag.rpartition("-")
    tags = "".join(f"Tag: {interpreter}-{platform}\n" for platform in platforms.split("."))
    described = {
        "METADATA": pip_metadata.restate(
            stock["METADATA"], version, sorted(licences), sorted(texts), versions
        ),
        "WHEEL": f"Wheel-Version: 1.0\nGenerator: ray-feedstock\nRoot-Is-Purelib: false\n{tags}",
        "entry_points.txt": pip_metadata.add_commands(stock["entry_points.txt"]),
    }
    return {
        **{f"licenses/{name}": text for name, text in sorted(texts.items())},
        **{name: text.encode() for name, text in described.items()},
    }


def _record(files: Mapping[str, bytes], own_name: str) -> bytes:
    text = io.StringIO()
    rows = [record_row(name, content) for name, content in files.items()]
    csv.writer(text, lineterminator="\n").writerows([*rows, [own_name, "", ""]])
    return text.getvalue().encode()
