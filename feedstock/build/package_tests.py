"""Tests each built package in a fresh environment: natively, or under qemu."""

from __future__ import annotations

import re
from dataclasses import dataclass, replace
from pathlib import Path

from ..artifacts.environments import Installer, MissingDependencies
from ..artifacts.packages import Package
from ..bootstrap import conda_settings, toolchain
from ..bootstrap.configs import Config, host_platform
from ..bootstrap.process import Command, CommandFailed, remove
from . import emulation

# The main test of each. Whole package tests would take an hour under qemu.
MAIN_TESTS = {
    "ray-core": "tests/test_core.py",
    "ray-rllib-torch": "tests/test_flavour.py",
    "ray-rllib-tf": "tests/test_flavour.py",
}


@dataclass(frozen=True)
class Outcome:
    summary: str
    failed: bool = False
    detail: str = ""


def not_tested(reason: str) -> Outcome:
    return Outcome(f"not tested: {reason}")


def passed(summary: str, output: str) -> Outcome:
    """The outcome of a pytest run without failures, with whatever it skipped."""
    skips = re.findall(r"^SKIPPED \[(\d+)\] \S+ (.*)$", output, re.MULTILINE)
    if not skips:
        return Outcome(summary)
    reasons = "; ".join(dict.fromkeys(reason for _, reason in skips))
    if not re.search(r"\b\d+ passed", output):
        return Outcome(f"skipped: {reasons}")
    return Outcome(f"{summary}, {sum(int(count) for count, _ in skips)} skipped: {reasons}")


def _is_emulated(platform: str) -> bool:
    return (platform, host_platform()) == ("linux-aarch64", "linux-64")


def duration(config: Config, only_one: bool) -> int:
    """About how many minutes the tests of all packages, or of one flavour, take."""
    if config.platform == host_platform():
        return 2 if only_one else 6
    return 10 if _is_emulated(config.platform) else 0


@dataclass(frozen=True)
class Tester:
    installer: Installer
    family: list[Package]
    work: Path
    # Whether to run only the main test of each package, as under qemu.
    brief: bool = False

    def test_all(self) -> dict[str, Outcome]:
        target, host = self.installer.config.platform, host_platform()
        if target == host:
            return self._some(self.family, others="")
        obstacle: str | None = f"{target} does not run on {host}"
        if _is_emulated(target):
            obstacle = emulation.obstacle()
        if obstacle:
            return {package.name: not_tested(obstacle) for package in self.family}
        chosen = [package for package in self.family if package.name in MAIN_TESTS]
        return self._some(chosen, others="only on an ARM host")

    def test_flavour(self, name: str) -> dict[str, Outcome]:
        """For --install, which goes on to run rllib-doctor in the user's environment."""
        chosen = [package for package in self.family if package.name in ("ray-core", name)]
        return replace(self, brief=True)._some(chosen, others="--install does not install it")

    def test(self, name: str) -> Outcome:
        package = next(package for package in self.family if package.name == name)
        native = self.installer.config.platform == host_platform()
        prefix = self.work / f"test-env-{self.installer.config.name}"
        try:
            return self._natively(package, prefix) if native else self._emulated(package, prefix)
        except CommandFailed as error:
            return Outcome("FAILED", failed=True, detail=str(error))
        finally:
            remove(prefix)

    def _some(self, chosen: list[Package], others: str) -> dict[str, Outcome]:
        """Test `chosen`. `others` is why the rest are not tested."""
        outcomes = {package.name: not_tested(others) for package in self.family}
        for count, package in enumerate(
            sorted(chosen, key=lambda p: len(p.brings(self.family))), 1
        ):
            self.installer.log.part(f"Testing {package.name} ({count} of {len(chosen)})")
            # What one of its parts lacks, it lacks too, and finding that out takes many solves.
            parts = (outcomes[part.name] for part in package.brings(self.family))
            known = next((o for o in parts if "cannot supply" in o.summary), None)
            outcome = outcomes[package.name] = known or self.test(package.name)
            if outcome.summary.startswith("passed"):
                how = "ran under qemu" if "qemu" in outcome.summary else "ran"
                for part in package.brings(self.family):
                    if part not in chosen:
                        outcomes[part.name] = Outcome(f"{how} in {package.name}")
        return outcomes

    def _natively(self, package: Package, prefix: Path) -> Outcome:
        needed = package.outside_requirements(self.family) + package.test_requires
        if missing := self.installer.missing(needed):
            return not_tested(f"conda-forge cannot supply {'; '.join(missing)}")
        self.installer.create(prefix, [package.spec, *package.test_requires])
        if self.brief:
            python: Command = [prefix / "bin" / "python"]
            command = [*python, "tests/isolated.py", *python, "-m", "pytest"]
            output = self._run(package, [*command, MAIN_TESTS[package.name]])
            return passed("passed its main test", output)
        # The package's own test, as `conda build --test` would run it.
        activated: Command = [toolchain.tool("micromamba"), "run", "--prefix", prefix]
        return passed("passed", self._run(package, [*activated, "bash", "-e", "run_test.sh"]))

    def _emulated(self, package: Package, prefix: Path) -> Outcome:
        try:
            filled = self.installer.create_with_pypi(prefix, package, self.family, ["pytest"])
        except MissingDependencies as error:
            lacking = "; ".join(error.specs)
            return Outcome(f"not tested: conda-forge cannot supply {lacking}", detail=str(error))
        self.installer.log.write(f"From PyPI: {', '.join(filled) or 'nothing'}\n")
        pytest: Command = [prefix / "bin" / "python", "-m", "pytest", MAIN_TESTS[package.name]]
        output = self._run(package, emulation.emulated(pytest))
        wheels = f", with {len(filled)} wheels from PyPI" if filled else ""
        return passed(f"passed under qemu ({emulation.CPU}){wheels}", output)

    def _run(self, package: Package, command: Command) -> str:
        variables = conda_settings.mamba_variables()
        # The last would make every worker compile the whole framework anew.
        for name in ("RLLIB_FRAMEWORK", "PYTEST_ADDOPTS", "PYTHONDONTWRITEBYTECODE"):
            variables.pop(name, None)
        folder = package.root / "info" / "test"
        return self.installer.log.run("Its test", command, env=variables, cwd=folder)
