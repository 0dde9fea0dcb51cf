"""Which release the Ray that Python finds is, read without importing it."""

from __future__ import annotations

import importlib.util
import json
import re
from pathlib import Path

ORIGINS = {"wheel": ", with the core of another wheel", "source": ", compiled from source"}


def ray_folder() -> Path | None:
    spec = importlib.util.find_spec("ray")
    return Path(spec.origin).parent if spec and spec.origin else None


def describe() -> tuple[str, bool]:
    """Its name, as in the changelog, and whether it is one of our builds."""
    folder = ray_folder()
    if not (folder and (folder / "_version.py").exists()):
        return "Ray is not installed", False
    version = re.findall(r'(?m)^version = "(.+)"', (folder / "_version.py").read_text())[0]
    stated = folder / "_distro" / "build.json"
    if not stated.exists():
        return f"Ray {version}, which is not one of our builds", False
    build = json.loads(stated.read_text())
    return f"Ray {version} build {build['number']}{ORIGINS.get(build['origin'], '')}", True
