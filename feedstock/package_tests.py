"""Tests each built package in a fresh environment: natively, or under qemu."""

from __future__ import annotations

import shutil
from dataclasses import dataclass
from pathlib import Path

from . import emulation, toolchain
from .configs import host_platform
from .environments import Installer, MissingDependencies
from .packages import Package
from .process import Command, CommandFailed

# Whole package tests would take an hour under qemu, so it runs these parts of them.
EMULATED_TESTS = {
    "ray-core": ["tests/core.py"],
    "ray-rllib-torch": ["tests/flavour.py", "torch"],
    "ray-rllib-tf": ["tests/flavour.py", "tf"],
}


@dataclass(frozen=True)
class Outcome:
    summary: str
    failed: bool = False
    detail: str = ""


def not_tested(reason: str) -> Outcome:
    return Outcome(f"not tested: {reason}")


@dataclass(frozen=True)
class Tester:
    installer: Installer
    family: list[Package]
    work: Path

    def test_all(self) -> dict[str, Outcome]:
        target, host = self.installer.config.platform, host_platform()
        if target == host:
            return {package.name: self.test(package.name) for package in self.family}
        obstacle: str | None = f"{target} does not run on {host}"
        if (target, host) == ("linux-aarch64", "linux-64"):
            obstacle = emulation.obstacle()
        if obstacle:
            return {package.name: not_tested(obstacle) for package in self.family}
        return self._all_emulated()

    def test(self, name: str) -> Outcome:
        self.installer.log.step(f"Testing {name}")
        package = next(package for package in self.family if package.name == name)
        native = self.installer.config.platform == host_platform()
        prefix = self.work / "test-env"
        try:
            return self._natively(package, prefix) if native else self._emulated(package, prefix)
        except CommandFailed as error:
            return Outcome("FAILED", failed=True, detail=str(error))
        finally:
            shutil.rmtree(prefix, ignore_errors=True)

    def _all_emulated(self) -> dict[str, Outcome]:
        outcomes = {p.name: not_tested("only on an ARM host") for p in self.family}
        chosen = [package for package in self.family if package.name in EMULATED_TESTS]
        for package in chosen:
            outcome = outcomes[package.name] = self.test(package.name)
            if outcome.summary.startswith("passed"):
                for part in package.brings(self.family):
                    if part not in chosen:
                        outcomes[part.name] = Outcome(f"ran under qemu in {package.name}")
        return outcomes

    def _natively(self, package: Package, prefix: Path) -> Outcome:
        needed = package.outside_requirements(self.family) + package.test_requires
        if missing := self.installer.missing(needed):
            return not_tested(f"conda-forge cannot supply {'; '.join(missing)}")
        self.installer.create(prefix, [package.spec, *package.test_requires])
        # The package's own test, as `conda build --test` would run it.
        activated: Command = [toolchain.tool("micromamba"), "run", "--prefix", prefix]
        self._run(package, [*activated, "bash", "-e", "run_test.sh"])
        return Outcome("passed")

    def _emulated(self, package: Package, prefix: Path) -> Outcome:
        try:
            filled = self.installer.create_with_pypi(prefix, package, self.family)
        except MissingDependencies as error:
            lacking = "; ".join(error.specs)
            return Outcome(f"not tested: conda-forge cannot supply {lacking}", detail=str(error))
        script = EMULATED_TESTS[package.name]
        self._run(package, emulation.emulated([prefix / "bin" / "python", *script]))
        detail = f"Wheels from PyPI stood in for: {', '.join(filled)}" if filled else ""
        return Outcome(f"passed under qemu ({emulation.CPU})", detail=detail)

    def _run(self, package: Package, command: Command) -> None:
        variables = toolchain.mamba_variables()
        variables.pop("RLLIB_FRAMEWORK", None)
        folder = package.root / "info" / "test"
        self.installer.log.run("Its test", command, env=variables, cwd=folder)
