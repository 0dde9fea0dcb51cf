"""Ray's releases, as the user's package index has them."""

from __future__ import annotations

import json
import re
import subprocess
import sys
import zipfile
from pathlib import Path

from packaging.version import InvalidVersion, Version

from recipe.repackage.wheels import Wheel, pip_target

from ..bootstrap import conda_settings
from ..bootstrap.configs import DEFAULT_PYTHON
from ..bootstrap.errors import FeedstockError

# Ray's Python code is the same in every wheel, so one of them serves for patches.
REFERENCE = ("linux-64", DEFAULT_PYTHON)


def resolve(version: str) -> str:
    version = version.strip().lower().removeprefix("ray-")
    if version != "latest":
        try:
            parsed = Version(version)
        except InvalidVersion:
            raise FeedstockError(
                f"'{version}' is not a version. Give one such as 2.60.1, or latest."
            ) from None
        # Ray's releases have three numbers.
        missing = ".0" * (3 - len(parsed.release))
        return str(parsed).replace(parsed.base_version, parsed.base_version + missing, 1)
    command = [sys.executable, "-m", "pip", "index", "versions", "ray", "--json"]
    answer = subprocess.run(
        [*command, *pip_target(*REFERENCE)], capture_output=True, text=True, check=False
    )
    if answer.returncode:
        raise FeedstockError(
            "The package index did not list Ray's versions. "
            "Check the network and `pip config list`."
        )
    return str(json.loads(answer.stdout)["latest"])


def reference_wheel(version: str, digest: str | None = None) -> Path:
    return Wheel("ray", version, *REFERENCE).fetch(conda_settings.cache(), digest)


def unpack_python_files(wheel: Path, folder: Path) -> None:
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(folder, [n for n in archive.namelist() if n.endswith(".py")])


def commit_of(wheel: Path) -> str:
    with zipfile.ZipFile(wheel) as archive:
        found = re.search(rb'commit = "([0-9a-f]{40})"', archive.read("ray/_version.py"))
    if not found:
        raise FeedstockError(f"{wheel.name} names no commit. Choose another release.")
    return found[1].decode()
