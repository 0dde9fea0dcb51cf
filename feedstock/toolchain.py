"""Makes the pinned environments that the tooling runs in, and reuses them."""

from __future__ import annotations

import hashlib
import os
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path

from .errors import FeedstockError
from .process import Command, Log, exclusive

TOOLS = (
    "python=3.11",  # conda-smithy and conda-build do not solve together on 3.12.
    "conda=26.1.1",
    "conda-build=26.3.0",
    "conda-forge-pinning=2026.03.23.08.57.16",
    "conda-index=0.13.0",
    "conda-smithy=3.57.0",
    "macholib=1.16.4",
    "micromamba=2.9.0",
    "mypy=2.3.0",
    "pip=26.2.1",
    "pyelftools=0.32",
    "pytest=9.1.1",
    "ruff=0.16.9",
    "shellcheck=0.11.0",
    "uv=0.12.21",
)
# boa needs an older conda, so it lives apart.
BOA = ("python=3.11", "boa=0.17.0")

CONDA_FORGE = ("--override-channels", "--channel", "conda-forge")

# Layered over the user's own condarc, whose proxy and mirror settings still hold.
CONDARC = """\
add_pip_as_python_dependency: false
channel_priority: strict
notify_outdated_conda: false
register_envs: false
local_repodata_ttl: 3600
conda_build:
  pkg_format: '2'
"""

WITH_RATTLER = """
import asyncio, sys, rattler
async def main(prefix, cache):
    records = await rattler.solve(
        ["conda-forge"], ["micromamba"],
        gateway=rattler.Gateway(cache_dir=cache),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    await rattler.install(records, prefix, cache_dir=cache, show_progress=False)
asyncio.run(main(*sys.argv[1:]))
"""


def cache() -> Path:
    folder = os.environ.get("RAY_FEEDSTOCK_CACHE") or "~/.cache/ray-feedstock"
    path = Path(folder).expanduser().resolve()
    if any(character.isspace() for character in str(path)):
        raise FeedstockError(
            f"conda-build cannot work in '{path}', because the path has a space. "
            "Set RAY_FEEDSTOCK_CACHE to a folder without one."
        )
    return path


def tool(name: str) -> Path:
    """A program of the toolchain; call this after `enter()`."""
    return Path(sys.prefix, "bin", name)


def variables(installer: str = "conda") -> dict[str, str]:
    """The environment for conda or micromamba, writing to nothing but the cache."""
    condarc = cache() / "condarc"
    if not condarc.exists() or condarc.read_text() != CONDARC:
        condarc.parent.mkdir(parents=True, exist_ok=True)
        condarc.write_text(CONDARC)
    unwanted = ("PYTHONPATH", "PYTHONHOME", "CONDA_PREFIX", "CONDA_SHLVL", "CONDA_SUBDIR")
    return {
        **{name: value for name, value in os.environ.items() if name not in unwanted},
        "CONDARC": str(condarc),
        # The two keep their indexes in formats that they cannot share.
        "CONDA_PKGS_DIRS": str(cache() / "pkgs" / installer),
        "MAMBA_ROOT_PREFIX": str(cache() / "mamba"),
        "PYTHONNOUSERSITE": "1",
        "PYTHONUNBUFFERED": "1",
        "RAY_FEEDSTOCK_CACHE": str(cache()),
    }


def environment(name: str, specs: Sequence[str]) -> Path:
    """The prefix of an environment with `specs`, made on first use."""
    digest = hashlib.sha256(" ".join(specs).encode()).hexdigest()[:8]
    prefix = cache() / "envs" / f"{name}-{digest}"
    complete = prefix / ".complete"
    if complete.exists():
        return prefix
    with exclusive(cache() / "envs.lock", "installing tools"):
        if not complete.exists():
            log = Log(cache() / "logs" / f"{name}.log")
            log.step(f"Installing the {name} environment, once, in {prefix}")
            shutil.rmtree(prefix, ignore_errors=True)
            installer = _installer(log)
            command: Command = [installer, "create", "--yes", "--prefix", prefix, *CONDA_FORGE]
            log.run(
                f"Installing the {name} environment",
                [*command, *specs],
                env=_installer_variables(installer.name),
            )
            complete.touch()
    return prefix


def _installer_variables(name: str) -> dict[str, str]:
    if name == "conda":
        return variables()
    # A mamba inside an environment would trust only that environment's certificates.
    bundle = os.environ.get("REQUESTS_CA_BUNDLE") or os.environ.get("SSL_CERT_FILE")
    trust = {"MAMBA_SSL_VERIFY": bundle} if bundle else {}
    # mamba lists every environment in ~/.conda, whatever its settings say.
    return {**trust, **variables("mamba"), "HOME": str(_mamba_home())}


def _mamba_home() -> Path:
    """A home of mamba's own, which shows it the user's settings."""
    home = cache() / "mamba" / "home"
    home.mkdir(parents=True, exist_ok=True)
    for name in (".condarc", ".mambarc", ".netrc"):
        settings = Path.home() / name
        if settings.exists() and not (home / name).is_symlink():
            (home / name).symlink_to(settings)
    return home


def mamba_variables() -> dict[str, str]:
    return _installer_variables("micromamba")


def _installer(log: Log) -> Path:
    for name in ("micromamba", "mamba", "conda"):
        found = shutil.which(name) or os.environ.get(f"{name.upper()}_EXE")
        if found and Path(found).exists():
            return Path(found)
    folder = cache() / "bootstrap"
    micromamba = folder / "env" / "bin" / "micromamba"
    if not micromamba.exists():
        log.step("No conda here: fetching micromamba through py-rattler")
        python = folder / "venv" / "bin" / "python"
        what = "Fetching micromamba (installing it yourself also works)"
        log.run(what, [sys.executable, "-m", "venv", "--clear", folder / "venv"])
        log.run(what, [python, "-m", "pip", "install", "py-rattler>=0.15,<0.23"])
        log.run(what, [python, "-c", WITH_RATTLER, folder / "env", folder / "cache"])
    return micromamba


def enter(arguments: Sequence[str]) -> None:
    """Carry on in the toolchain's Python, restarting with `arguments` if need be."""
    prefix = environment("toolchain", TOOLS)
    if Path(sys.prefix).resolve() == prefix.resolve():
        return
    python = str(prefix / "bin" / "python")
    path = os.pathsep.join([str(prefix / "bin"), os.environ.get("PATH", os.defpath)])
    sys.stdout.flush()
    os.execve(python, [python, *arguments], {**variables(), "PATH": path})
