"""Runs conda-build, or boa, on a copy of the recipe."""

from __future__ import annotations

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

from recipe.repackage import layout
from recipe.repackage.platforms import PLATFORMS

from .. import RECIPE
from ..artifacts import recipe_files
from ..bootstrap import conda_settings, toolchain
from ..bootstrap.configs import Config
from ..bootstrap.origins import Origin
from ..bootstrap.process import Command, Log

PURLS = {output: f"pkg:pypi/{project}" for project, output in layout.MAIN_OUTPUT.items()}


class Builder:
    def __init__(self, name: str, config: Config, origin: Origin, work: Path) -> None:
        self.config, self.origin, self.work = config, origin, work
        self.boa = name == "boa"
        self.prefix = toolchain.environment("boa", toolchain.BOA) if self.boa else Path(sys.prefix)
        self.channel, self.recipe = work / "channel", work / "recipe"
        # A copy, because conda-build cannot take a path with a space.
        recipe_files.copy(RECIPE, self.recipe)
        shutil.copyfile(config.file, work / "config.yaml")

    def build(self, compression: int, log: Log) -> list[Path]:
        command = self._command("mambabuild" if self.boa else "build")
        command += ["--no-test", "--no-anaconda-upload", "--error-overlinking"]
        command += ["--suppress-variables"]  # An index's address may hold a password.
        command += ["--zstd-compression-level", str(compression)]
        command += ["--output-folder", self.channel]
        progress = r"Packaging [a-z-]+$|Compiling Ray|Building the dashboard"
        log.run("The build", command, self._variables(), progress=progress, retry_offline=True)
        return sorted((self.channel / self.config.platform).glob("*.conda"))

    def debug(self, output_id: str | None) -> int:
        command = self._command("debug")
        command += ["--output-id", output_id] if output_id else []
        return subprocess.call(command, env=self._variables())

    def _command(self, verb: str) -> Command:
        command: Command = [self.prefix / "bin" / "python", "-P"]
        command += [Path(__file__).with_name("run_conda_build.py"), json.dumps(PURLS)]
        command += [self.prefix / "bin" / f"conda-{verb}"]
        command += [self.recipe, "-m", self.work / "config.yaml"]
        command += ["--variants", f"{{ray_origin: [{self.origin.kind}]}}"]
        if self.origin.kind == "source":
            # It names the compilers, which no generated config needs.
            command += ["--exclusive-config-files", recipe_files.conda_forge_pinning()]
            # Bazel's cache is keyed by the compilers' paths, so keep those the same.
            command += ["--no-build-id"]
        return [
            *command,
            "--path" if verb == "debug" else "--croot",
            self.work / "croot",
            *conda_settings.CONDA_FORGE,
        ]

    def _variables(self) -> dict[str, str]:
        inherited = conda_settings.variables("boa" if self.boa else "conda")
        variables = {
            # The recipe reads several RAY_ variables; none may come in by accident.
            name: value
            for name, value in inherited.items()
            if not name.startswith("RAY_") or name == "RAY_FEEDSTOCK_CACHE"
        }
        variables["PATH"] = f"{self.prefix / 'bin'}{os.pathsep}{variables['PATH']}"
        system = PLATFORMS[self.config.platform].assumed_system
        return {**system, **variables, **self.origin.variables}
