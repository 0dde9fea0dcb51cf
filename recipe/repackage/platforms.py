"""The platforms that the packages are built for, and what other tools call them."""

from __future__ import annotations

from dataclasses import dataclass

# The oldest systems that today's conda-forge builds serve. Solves for another machine
# assume them, and the emulator's sysroot has that glibc.
GLIBC = "2.28"
MACOS = "14.0"


@dataclass(frozen=True)
class Platform:
    system: str
    # As in `uname -m` and in a wheel's tag.
    machine: str
    elf_machine: str | None
    # Other names that users give it.
    aliases: tuple[str, ...]

    @property
    def wheel_tags(self) -> tuple[str, ...]:
        """For pip, which also accepts the wheels for any older glibc or macOS than these."""
        if self.system == "osx":
            return (f"macosx_{MACOS.replace('.', '_')}_{self.machine}",)
        newest = f"manylinux_{GLIBC.replace('.', '_')}"
        return (f"manylinux2014_{self.machine}", f"{newest}_{self.machine}")

    @property
    def wheel_tag_pattern(self) -> str:
        system = "macosx" if self.system == "osx" else "(many)?linux"
        return rf"{system}\w*_{self.machine}"

    @property
    def uv_target(self) -> str:
        if self.system == "osx":
            return "aarch64-apple-darwin"
        return f"{self.machine}-manylinux_{GLIBC.replace('.', '_')}"

    @property
    def assumed_system(self) -> dict[str, str]:
        """The variables that tell a solver of a system that it cannot detect."""
        if self.system == "osx":
            return {"CONDA_OVERRIDE_OSX": MACOS}
        return {"CONDA_OVERRIDE_GLIBC": GLIBC}


PLATFORMS = {
    "linux-64": Platform(
        "linux", "x86_64", "EM_X86_64", ("x86-64", "amd64", "linux-x86-64", "linux-amd64")
    ),
    "linux-aarch64": Platform("linux", "aarch64", "EM_AARCH64", ("aarch64", "linux-arm64")),
    "osx-arm64": Platform(
        "osx", "arm64", None, ("osx", "mac", "macos", "macos-arm64", "darwin-arm64", "osx-aarch64")
    ),
}
