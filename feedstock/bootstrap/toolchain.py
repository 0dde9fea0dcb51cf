"""Makes the pinned environments that the tooling runs in, and reuses them."""

from __future__ import annotations

import hashlib
import importlib.util
import os
import shutil
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

from recipe.repackage.platforms import PLATFORMS

from . import locks
from .conda_settings import CONDA_FORGE, cache, mamba_variables, variables
from .configs import host_platform
from .once import made_once
from .process import Command, Log, exclusive, remove

MICROMAMBA = ("micromamba=2.9.0",)
# What building takes.
BUILD_TOOLS = (
    "python=3.11",  # conda-smithy and conda-build do not solve together on 3.12.
    "conda=26.1.1",
    "conda-build=26.3.0",
    "conda-forge-pinning=2026.03.23.08.57.16",
    "conda-index=0.13.0",
    "macholib=1.16.4",
    *MICROMAMBA,
    "pip=26.2.1",
    "psutil=7.2.2",
    "py-rattler=0.22.0",
    "pyelftools=0.32",
)
# And what linting, testing and the other commands of `python3 -m feedstock` take.
TOOLS = (
    *BUILD_TOOLS,
    "actionlint=1.7.12",
    "conda-smithy=3.57.0",
    "mypy=2.3.0",
    "pytest=9.1.1",
    "pytest-xdist=3.8.0",
    "ruff=0.16.9",
    "shellcheck=0.11.0",
)
LOCKED = {"micromamba": MICROMAMBA, "builder": BUILD_TOOLS, "toolchain": TOOLS}

# boa needs an older conda, so it lives apart.
BOA = ("python=3.11", "boa=0.17.0")
CONSTRUCTOR = ("python=3.11", "constructor=3.14.0", "conda=26.1.1")
UV = ("uv=0.12.21",)


def tool(name: str) -> Path:
    """A program of the toolchain; call this after `enter()`."""
    return Path(sys.prefix, "bin", name)


def _prefix(name: str, specs: Sequence[str]) -> Path:
    # Named by the platform too, so that what a client fetched for another one is never reused.
    pinned = " ".join([host_platform(), *locks.pinned(name, specs, host_platform())])
    return cache() / "envs" / f"{name}-{hashlib.sha256(pinned.encode()).hexdigest()[:8]}"


def _installed_once(name: str, prefix: Path, make: Callable[[Log], object]) -> Path:
    def install(_: Path) -> None:
        # One at a time, as they share the cache of packages.
        with exclusive(cache() / "envs.lock", "installing tools"):
            log = Log(cache() / "logs" / f"{name}.log")
            log.step(f"Installing the {name} environment, once, in {prefix}")
            make(log)

    # Marked inside, so that deleting an environment is enough to have it made again.
    return made_once(prefix, install, done=prefix / ".complete")


def _create(installer: Path, prefix: Path, specs: Sequence[str], log: Log) -> None:
    command: Command = [installer, "create", "--yes", "--prefix", prefix, *CONDA_FORGE, *specs]
    settings = variables() if installer.name == "conda" else mamba_variables()
    # An Intel conda on Apple silicon would install for its own platform.
    settings["CONDA_SUBDIR"] = host_platform()
    log.run(f"Installing {prefix.name} from conda-forge", command, env=settings)


def environment(name: str, specs: Sequence[str]) -> Path:
    """The prefix of an environment with `specs`, made on first use."""
    prefix = _prefix(name, specs)
    if (prefix / ".complete").exists():
        return prefix
    installer, pinned = micromamba(), locks.pinned(name, specs, host_platform())
    return _installed_once(name, prefix, lambda log: _create(installer, prefix, pinned, log))


def micromamba() -> Path:
    """Our own, fetched by whatever conda client the user has, or else by py-rattler."""
    prefix = _prefix("micromamba", MICROMAMBA)
    (pinned,) = locks.pinned("micromamba", MICROMAMBA, host_platform())

    def make(log: Log) -> None:
        # The one form that every client reads. It has no hash, so that is checked afterwards.
        name, version, *build = pinned.partition("[")[0].split("=")
        spec = " ".join([name, f"=={version}", *build])
        if client := _users_client():
            _create(client, prefix, [spec], log)
        else:
            _fetch_with_rattler(prefix, spec, log)
        locks.verify(prefix, [pinned])

    return _installed_once("micromamba", prefix, make) / "bin" / "micromamba"


def _users_client() -> Path | None:
    for name in ("micromamba", "mamba", "conda"):
        found = shutil.which(name) or os.environ.get(f"{name.upper()}_EXE")
        if found and Path(found).exists():
            return Path(found)
    return None


def _fetch_with_rattler(prefix: Path, spec: str, log: Log) -> None:
    log.step("No conda here: fetching micromamba through py-rattler")
    folder = cache() / "bootstrap"
    remove(folder)
    folder.mkdir()

    def run(*command: str | Path, **more: str) -> None:
        what = "Fetching micromamba (installing it yourself also works)"
        log.run(what, command, env={**variables(), **more}, cwd=folder)

    pip: Command
    if importlib.util.find_spec("ensurepip"):
        run(sys.executable, "-m", "venv", "venv")
        pip = [folder / "venv" / "bin" / "python", "-m", "pip"]
    elif importlib.util.find_spec("pip"):
        pip = [sys.executable, "-m", "pip"]
    else:
        # Debian and Ubuntu ship Python with neither. Downloading a package needs no root.
        run("apt-get", "download", "python3-pip-whl")
        run("dpkg-deb", "--extract", next(folder.glob("*.deb")), ".")
        pip = [sys.executable, next(folder.rglob("pip-*.whl")) / "pip"]
    run(*pip, "install", "--target", "site", "py-rattler>=0.15,<0.23", "pyyaml")
    script = Path(__file__).with_name("fetch_micromamba.py")
    run(sys.executable, script, prefix, folder / "cache", spec, host_platform(), PYTHONPATH="site")
    remove(folder)


def lock() -> None:
    installer = micromamba()
    for host in PLATFORMS:
        for name, specs in LOCKED.items():
            solved = locks.write(installer, name, specs, host)
            print(f"{host:15}{name:12}{'locked' if solved else 'conda-forge cannot supply it'}")


def enter(arguments: Sequence[str], only_to_build: bool = False) -> None:
    """Carry on in the toolchain's Python, restarting with `arguments` if need be."""
    name = "builder" if only_to_build else "toolchain"
    if Path(sys.prefix).resolve() in {_prefix(n, LOCKED[n]).resolve() for n in (name, "toolchain")}:
        return
    prefix = environment(name, LOCKED[name])
    python = str(prefix / "bin" / "python")
    path = os.pathsep.join([str(prefix / "bin"), os.environ.get("PATH", os.defpath)])
    sys.stdout.flush()
    os.execve(python, [python, *arguments], {**variables(), "PATH": path})
