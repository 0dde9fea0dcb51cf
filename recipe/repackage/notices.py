"""Collects the licence texts of code that an output bundles, for `license_file`."""

from __future__ import annotations

import re
import zipfile
from pathlib import Path

NOTICE = re.compile(r"(licen[sc]e|notices?|copying)[^/]*(?<!\.py)(?<!\.class)$", re.I)


def collect(site_packages: Path, notices: Path) -> None:
    def keep(name: str, text: bytes) -> None:
        (notices / name).parent.mkdir(parents=True, exist_ok=True)
        (notices / name).write_bytes(text)

    notices.mkdir(parents=True)
    for path in site_packages.rglob("*"):
        name = path.relative_to(site_packages).as_posix()
        if NOTICE.search(path.name) and path.is_file():
            keep(name, path.read_bytes())
        elif path.suffix == ".jar":
            with zipfile.ZipFile(path) as jar:
                for member in filter(NOTICE.search, jar.namelist()):
                    keep(f"{name}/{member.replace('/', '_')}", jar.read(member))
