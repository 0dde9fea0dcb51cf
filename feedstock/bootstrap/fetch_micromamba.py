"""fetch_micromamba.py PREFIX CACHE SPEC PLATFORM: install micromamba where there is no conda.

It needs py-rattler and PyYAML.
"""

from __future__ import annotations

import asyncio
import os
import sys
from pathlib import Path
from typing import Any

import rattler
import yaml


def conda_forge() -> str:
    """The channel as the user's condarc places it. Its proxies go into the environment."""
    settings: dict[str, Any] = {}
    for file in ("~/.condarc", os.environ.get("CONDARC", "")):
        if (path := Path(file).expanduser()).is_file():
            settings.update(yaml.safe_load(path.read_bytes()) or {})
    for scheme, proxy in (settings.get("proxy_servers") or {}).items():
        os.environ[f"{scheme}_proxy"] = proxy
    alias = os.environ.get("CONDA_CHANNEL_ALIAS") or settings.get("channel_alias")
    mirror = (settings.get("custom_channels") or {}).get("conda-forge") or alias
    return f"{mirror.rstrip('/')}/conda-forge" if mirror else "conda-forge"


async def install(prefix: str, cache: str, spec: str, platform: str) -> None:
    records = await rattler.solve(
        [conda_forge()],
        [spec],
        platforms=[rattler.Platform(platform), "noarch"],
        gateway=rattler.Gateway(cache_dir=Path(cache)),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    await rattler.install(records, Path(prefix), cache_dir=Path(cache), show_progress=False)


if __name__ == "__main__":
    asyncio.run(install(*sys.argv[1:]))
    # py-rattler's threads now and then crash an interpreter that shuts down in the usual way.
    os._exit(0)
