"""Keeps an installed distribution's metadata true to what is packaged."""

from __future__ import annotations

import base64
import csv
import re
import tomllib
from pathlib import Path

from .wheels import sha256

# For each package, its `reason`, and its new `requirement` unless it is dropped.
Changes = dict[str, dict[str, str]]
TENSORFLOW_REQUIREMENTS: Changes = tomllib.loads(
    (Path(__file__).parents[1] / "tensorflow_requirements.toml").read_text("utf-8")
)


def restate_requirements(dist_info: Path, changes: Changes) -> None:
    def restate(line: re.Match[str]) -> str:
        name = line["name"].replace("_", "-")
        if name not in changes:
            return line[0]
        requirement = changes[name].get("requirement")
        return f"Requires-Dist: {requirement}\n" if requirement else ""

    file = dist_info / "METADATA"
    pattern = r"(?m)^Requires-Dist: (?P<name>[\w.-]+).*\n"
    file.write_text(re.sub(pattern, restate, file.read_text("utf-8")), "utf-8")


def write_record(dist_info: Path) -> None:
    """List every file beside `dist_info`, as it is now."""
    site_packages = dist_info.parent
    record = dist_info / "RECORD"
    # Byte for byte what conda-build writes later.
    (dist_info / "INSTALLER").write_text("conda")
    with record.open("w", newline="", encoding="utf-8") as file:
        rows = csv.writer(file, lineterminator="\n")
        for path in sorted(p for p in site_packages.rglob("*") if p.is_file()):
            name = path.relative_to(site_packages).as_posix()
            # Python may rewrite a .pyc file, so pip does not hash them either.
            if path == record or path.suffix == ".pyc":
                rows.writerow([name, "", ""])
                continue
            digest = base64.urlsafe_b64encode(bytes.fromhex(sha256(path))).rstrip(b"=")
            rows.writerow([name, f"sha256={digest.decode()}", path.stat().st_size])
