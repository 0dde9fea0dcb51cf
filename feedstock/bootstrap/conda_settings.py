"""How conda and micromamba are run: with the user's mirrors and proxies, in our cache."""

from __future__ import annotations

import contextlib
import hashlib
import os
from pathlib import Path

from .errors import FeedstockError

CONDA_FORGE = ("--override-channels", "--channel", "conda-forge")
# Seconds for which a fetched index serves. micromamba takes it only as an option.
INDEX_TTL = "3600"

# Variables outrank every condarc, and leave its other settings in force.
SETTINGS = {
    "ADD_PIP_AS_PYTHON_DEPENDENCY": "false",
    "CHANNEL_PRIORITY": "strict",
    "LOCAL_REPODATA_TTL": INDEX_TTL,
    "NOTIFY_OUTDATED_CONDA": "false",
    "REGISTER_ENVS": "false",
}
# What micromamba reads in a user's home.
HOME_SETTINGS = (
    ".condarc",
    ".conda/.condarc",
    ".conda/condarc",
    ".conda/condarc.d",
    ".config",
    ".continuum",
    ".mamba",
    ".mambarc",
    ".netrc",
)


def cache() -> Path:
    folder = os.environ.get("RAY_FEEDSTOCK_CACHE") or "~/.cache/ray-feedstock"
    path = Path(folder).expanduser().resolve()
    if any(character.isspace() for character in str(path)):
        raise FeedstockError(
            f"conda-build cannot work in '{path}', because the path has a space. "
            "Set RAY_FEEDSTOCK_CACHE to a folder without one."
        )
    return path


def variables(installer: str = "conda") -> dict[str, str]:
    """The environment for conda or micromamba, writing to nothing but the cache."""
    unwanted = ("PYTHONPATH", "PYTHONHOME", "CONDA_PREFIX", "CONDA_SHLVL", "CONDA_SUBDIR")
    return {
        **{name: value for name, value in os.environ.items() if name not in unwanted},
        **{f"CONDA_{name}": value for name, value in SETTINGS.items()},
        # The two keep their indexes in formats that they cannot share.
        "CONDA_PKGS_DIRS": str(cache() / "pkgs" / installer),
        "MAMBA_ROOT_PREFIX": str(cache() / "mamba"),
        # pip only fetches for us, or installs into our own environments.
        "PIP_REQUIRE_VIRTUALENV": "0",
        "PIP_USER": "0",
        "PYTHONNOUSERSITE": "1",
        "PYTHONUNBUFFERED": "1",
        "RAY_FEEDSTOCK_CACHE": str(cache()),
    }


def mamba_variables() -> dict[str, str]:
    # A mamba inside an environment would trust only that environment's certificates.
    bundle = os.environ.get("REQUESTS_CA_BUNDLE") or os.environ.get("SSL_CERT_FILE")
    trust = {"MAMBA_SSL_VERIFY": bundle} if bundle else {}
    own = {"HOME": str(_mamba_home()), "MAMBA_ADD_PIP_AS_PYTHON_DEPENDENCY": "false"}
    return {**trust, **variables("mamba"), **own}


def _mamba_home() -> Path:
    """A home that shows the user's settings: mamba lists every environment in ~/.conda."""
    homes = cache() / "mamba" / "homes"
    if Path.home().parent == homes:
        return Path.home()
    home = homes / hashlib.sha256(bytes(Path.home())).hexdigest()[:8]
    (home / ".conda").mkdir(parents=True, exist_ok=True)
    for name in HOME_SETTINGS:
        if (Path.home() / name).exists():
            with contextlib.suppress(FileExistsError):
                (home / name).symlink_to(Path.home() / name)
    return home
