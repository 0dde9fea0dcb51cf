"""Inspects built packages without running them, so that cross builds are checked too."""

from __future__ import annotations

from pathlib import Path

from ..artifacts.packages import Package
from . import contents, elf, macho
from .findings import Findings


def audit(
    packages: list[Package], wheels: dict[str, Path], platform: str, build_paths: list[Path]
) -> Findings:
    findings = Findings()
    findings.problems += contents.shared_files(packages)
    findings.problems += contents.leaked_paths(packages, build_paths)
    for project, wheel in wheels.items():
        findings.problems += contents.lost_files(packages, project, wheel)

    binaries = 0
    for package in packages:
        for path in package.paths:
            with (package.root / path).open("rb") as file:
                magic = file.read(4)
            if magic == elf.MAGIC:
                problems = elf.problems(package, path, platform)
            elif magic in macho.MAGICS:
                problems = macho.problems(package, path, platform, packages)
                problems += contents.changed_from_wheel(package, path, wheels)
            else:
                continue
            binaries += 1
            findings.problems += [f"{package.name}: {path} {p}" for p in problems]
    findings.notes.append(f"{binaries} binaries inspected for {platform}")

    by_name = {package.name: package for package in packages}
    if by_name.keys() >= {"tensorflow", "tensorflow-metal"}:
        macho.check_plugin(by_name["tensorflow-metal"].root, by_name["tensorflow"].root, findings)
    return findings
