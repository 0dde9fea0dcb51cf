"""The page of results, which a user pastes into a public issue."""

from __future__ import annotations

import os
import platform
import pwd
import re
import shlex
import shutil
import subprocess
import sys
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from .. import ROOT
from ..bootstrap.configs import host_platform
from ..build import emulation
from .checks import CHECKS
from .environment import Contents, Environment

OUTCOMES = ("passed", "failed", "skipped", "not run")
# So that it stays one page. The terminal shows all of every failure.
MOST_FAILURES, LONGEST_REASON = 8, 200


@dataclass(frozen=True)
class Result:
    """What tests/kit/noting_results.py writes."""

    file: str
    name: str
    outcome: str
    reason: str = ""
    gpu: str = ""


def anonymous(text: str, prefix: Path) -> str:
    folders = {str(prefix): "PREFIX", str(ROOT): "FEEDSTOCK", str(Path.home()): "HOME"}
    for folder in sorted(folders.keys() - {"/"}, key=len, reverse=True):
        text = text.replace(folder, folders[folder])
    users = {user.pw_name for user in pwd.getpwall() if user.pw_uid == os.getuid()}
    users |= {os.environ.get("USER", ""), os.environ.get("LOGNAME", ""), Path.home().name}
    host = platform.node()
    names = {**dict.fromkeys(users, "USER"), host: "HOST", host.partition(".")[0]: "HOST"}
    for name in sorted(filter(None, names), key=len, reverse=True):
        text = re.sub(rf"(?<![^\W_]){re.escape(name)}(?![^\W_])", names[name], text)
    return text


def _printed(*command: str) -> str:
    if not shutil.which(command[0]):
        return ""
    variables = {**os.environ, "LC_ALL": "C"}
    return subprocess.run(command, env=variables, capture_output=True, text=True).stdout


def _system_and_processor() -> tuple[str, str]:
    if sys.platform == "darwin":
        processor = _printed("/usr/sbin/sysctl", "-n", "machdep.cpu.brand_string")
        return f"macOS {platform.mac_ver()[0]}", processor.strip()
    names = re.findall(r'(?m)^PRETTY_NAME="?([^"\n]+)', _printed("cat", "/etc/os-release"))
    system = ", ".join([*names, f"Linux {platform.release()}", " ".join(platform.libc_ver())])
    # A board such as a Raspberry Pi or a Jetson names itself, and may have two kinds of core.
    board = _printed("cat", "/proc/device-tree/model").strip("\0\n")
    cores = re.findall(r"(?m)^\s*Model name:\s*(.+)", _printed("lscpu"))
    return system, ", ".join(filter(None, [board, *cores]))


def _machine(emulated: bool) -> dict[str, str]:
    system, processor = _system_and_processor()
    page = os.sysconf("SC_PAGE_SIZE")
    memory = os.sysconf("SC_PHYS_PAGES") * page / 2**30
    under_qemu = f"linux-aarch64, emulated by qemu ({emulation.CPU}) on " if emulated else ""
    return {
        "Platform": under_qemu + host_platform(),
        "System": system,
        "Processor": f"{processor or 'unknown'}, {os.cpu_count()} cores",
        "Memory": f"{memory:.1f} GB, {page >> 10}K pages",
    }


def _counts(results: list[Result]) -> str:
    counts = Counter(result.outcome for result in results)
    return ", ".join(f"{counts[outcome]} {outcome}" for outcome in OUTCOMES if counts[outcome])


def _rows(contents: Contents, results: list[Result]) -> Iterator[tuple[str, str, str]]:
    for check, files in CHECKS.items():
        by_file = {file: [result for result in results if result.file == file] for file in files}
        for file, found in by_file.items():
            reasons = dict.fromkeys(r.reason for r in found if r.outcome == "skipped")
            if found:
                why = "".join(f" ({reason})" for reason in reasons)
                yield check, Path(file).stem, _counts(found) + why
        if check == "Export" and contents.lacks_for_export:
            yield check, "", f"skipped (not installed: {', '.join(contents.lacks_for_export)})"
        elif not any(by_file.values()):
            yield check, "", "not run"


def page(
    environment: Environment,
    contents: Contents,
    results: list[Result],
    options: list[str],
    seconds: float,
) -> str:
    def line(text: str, longest: int = 2 * LONGEST_REASON) -> str:
        return " ".join(anonymous(text, environment.prefix).split())[:longest]

    def cell(text: str) -> str:
        return line(text).replace("|", "\\|")

    failed = [result for result in results if result.outcome == "failed"]
    facts = {name: cell(value) for name, value in _machine(environment.emulated).items()}
    facts["GPU"] = cell(next((result.gpu for result in results if result.gpu), "none was used"))
    facts |= {"Build": contents.build, "Flavour": contents.flavour}
    facts["Versions"] = ", ".join(map(" ".join, contents.versions.items()))
    if options:
        facts["Options"] = cell(shlex.join(options))
    lines = [f"## test --env: {_counts(results) or 'no test ran'}, in {seconds / 60:.1f} min", ""]
    lines += ["| | |", "|---|---|", *(f"| {name} | {value} |" for name, value in facts.items())]
    lines += ["", "| Check | Tests | Result |", "|---|---|---|"]
    lines += [
        f"| {check} | {file} | {cell(said)} |" for check, file, said in _rows(contents, results)
    ]
    if failed:
        lines += ["", "What failed:", "", "```text"]
        for result in failed[:MOST_FAILURES]:
            lines.append(line(f"{result.file}::{result.name}"))
            lines.append(f"    {line(result.reason, LONGEST_REASON)}")
        lines += [f"and {len(failed) - MOST_FAILURES} more"] * (len(failed) > MOST_FAILURES)
        lines.append("```")
    return "\n".join(lines) + "\n"
