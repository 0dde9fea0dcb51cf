"""Obtains wheels by name through pip, checked against their pins, and caches them."""

from __future__ import annotations

import hashlib
import json
import os
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from . import RepackageError
from .platforms import PLATFORMS

PINS_FILE = Path(__file__).parents[1] / "wheels.json"


def sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def pip_target(platform: str, python: str) -> list[str]:
    """The options that make pip choose wheels for another machine."""
    platforms = [f"--platform={tag}" for tag in PLATFORMS[platform].wheel_tags]
    return ["--only-binary=:all:", f"--python-version={python}", *platforms]


@dataclass(frozen=True)
class Wheel:
    project: str
    version: str
    platform: str
    python: str

    def __str__(self) -> str:
        return f"{self.project} {self.version} ({self.platform}, Python {self.python})"

    def pin(self, pins_file: Path = PINS_FILE) -> str | None:
        pins = json.loads(pins_file.read_text())
        digest: str | None = pins[self.project].get(self.platform, {}).get(self.python)
        return digest

    def fetch(self, cache: Path, digest: str | None) -> Path:
        """Return the wheel's file. Only `bump` has no digest to check it against."""
        if digest:
            for cached in (cache / "wheels" / digest).glob(f"*-{self.version}-*.whl"):
                if sha256(cached) == digest:
                    return cached
        (cache / "wheels").mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=cache / "wheels") as scratch:
            downloaded = self._download(Path(scratch), digest)
            kept = cache / "wheels" / sha256(downloaded) / downloaded.name
            kept.parent.mkdir(exist_ok=True)
            os.replace(downloaded, kept)
        return kept

    def _download(self, folder: Path, digest: str | None) -> Path:
        requirement = folder / "requirement.txt"
        checked = f" --hash=sha256:{digest}" if digest else ""
        requirement.write_text(f"{self.project}=={self.version}{checked}\n")
        pip = subprocess.run(
            [sys.executable, "-m", "pip", "download", "--no-deps", "--no-cache-dir"]
            + ["--disable-pip-version-check", "--retries=2", "-d", str(folder)]
            + (["--require-hashes"] if digest else [])
            + [*pip_target(self.platform, self.python), "-r", str(requirement)],
            capture_output=True,
            text=True,
            check=False,
        )
        if pip.returncode:
            raise RepackageError(self._explain(pip.stderr))
        return next(folder.glob("*.whl"))

    def _explain(self, pip_errors: str) -> str:
        if "DO NOT MATCH THE HASHES" in pip_errors:
            return (
                f"The wheel of {self} does not match its sha256 in recipe/wheels.json. "
                "Check your package index; after a change of version, run "
                "`python3 -m feedstock bump VERSION` to pin the new wheels."
            )
        if "No space left" in pip_errors:
            return f"The disk filled up while fetching {self}. Free some space."
        if "Retrying" in pip_errors:
            return (
                f"Could not reach the package index to fetch {self}. "
                "Check the network and `pip config list`."
            )
        last_line = pip_errors.strip().rpartition("\n")[2]
        return (
            f"The package index has no wheel of {self}. "
            f"Check the version and `pip config list`. pip said: {last_line}"
        )
