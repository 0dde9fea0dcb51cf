"""An installed environment: what it holds, and how to run its Python without changing it."""

from __future__ import annotations

import json
import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from .. import RECIPE
from ..bootstrap.configs import host_platform
from ..bootstrap.errors import FeedstockError
from ..bootstrap.process import Command
from ..build import emulation

# The field of an ELF header that names the processor, and its value for aarch64.
_MACHINE, _AARCH64 = slice(18, 20), b"\xb7\x00"
# These would choose other code or other settings than those that the tests are about.
_NOT_INHERITED = ("PYTHON", "PYTEST", "RAY_", "RLLIB_")
_INHERITED = ("RAY_FEEDSTOCK_", "RLLIB_FRAMEWORK")


@dataclass(frozen=True)
class Contents:
    """What probe.py prints."""

    flavour: str
    # Whether RLlib might use either framework here, so that the tests must be told which.
    flavour_is_open: bool
    lacks_for_export: list[str]
    build: str
    versions: dict[str, str]


@dataclass(frozen=True)
class Environment:
    prefix: Path
    emulated: bool

    @classmethod
    def at(cls, path: Path) -> Environment:
        prefix = path.expanduser().resolve()
        if not (prefix / "bin" / "python").is_file():
            raise FeedstockError(
                f"{prefix} has no bin/python. Give --env the folder of a conda environment or "
                'of a venv, such as "$CONDA_PREFIX" or "$VIRTUAL_ENV".'
            )
        with (prefix / "bin" / "python").open("rb") as program:
            is_arm = program.read(20)[_MACHINE] == _AARCH64
        return cls(prefix, emulated=is_arm and host_platform() == "linux-64")

    def run(
        self, arguments: Command, variables: dict[str, str], folder: Path, capture: bool = False
    ) -> subprocess.CompletedProcess[str]:
        """Its Python, on loopback only and with a home of its own."""
        python = self.prefix / "bin" / "python"
        settings = {**variables, "PYTHONDONTWRITEBYTECODE": "1"}
        command: Command = ["env", *(f"{name}={value}" for name, value in settings.items())]
        # Through a shell, because env would take a path with "=" for a variable.
        command += ["sh", "-c", 'exec "$@"', "sh", python, *arguments]
        if self.emulated:
            command = emulation.emulated(command)
        else:
            command = [python, "-I", "-B", RECIPE / "tests" / "isolated.py", *command]
        inherited = {
            name: value
            for name, value in os.environ.items()
            if name.startswith(_INHERITED) or not name.startswith(_NOT_INHERITED)
        }
        sys.stdout.flush()
        return subprocess.run(
            command,
            env=inherited,
            cwd=folder,
            stdin=subprocess.DEVNULL,
            capture_output=capture,
            text=True,
            check=False,
        )

    def contents(self, folder: Path) -> Contents:
        probe = self.run([Path(__file__).with_name("probe.py")], {}, folder, capture=True)
        if probe.returncode:
            why = probe.stderr.strip().rpartition("\n")[2] or "Its Python does not start."
            raise FeedstockError(
                f"{self.prefix} cannot be tested. {why}\n"
                "docs/installing.md says how to install a flavour of RLlib."
            )
        return Contents(**json.loads(probe.stdout.splitlines()[-1]))
