"""A program for the Python of an environment: it prints what is installed, importing none of it."""

from __future__ import annotations

import importlib.metadata
import importlib.util
import json
import platform
import runpy
import sys
from pathlib import Path
from typing import Any

FRAMEWORKS = {"torch": "torch", "tf": "tensorflow"}
FOR_EXPORT = {"torch": ["onnx", "onnxruntime"], "tf": ["onnx", "onnxruntime", "tf2onnx"]}
WORTH_NAMING = (
    *("torch", "tensorflow", "tensorflow-metal", "numpy", "gymnasium"),
    *("onnx", "onnxruntime", "tf2onnx"),
)


def _file_of(module: str) -> Path | None:
    spec = importlib.util.find_spec(module)
    return Path(spec.origin) if spec and spec.origin else None


def _versions() -> dict[str, str]:
    found = (next(iter(importlib.metadata.distributions(name=n)), None) for n in WORTH_NAMING)
    return {distribution.name: distribution.version for distribution in found if distribution}


def _build(ray: Path) -> str:
    """Our wheel has the build in its version. A venv may use a conda environment's Ray."""
    version = importlib.metadata.version("ray")
    records = sorted(ray.parents[3].glob("conda-meta/ray-core-*.json"))
    if records and "+" not in version:
        return f"{records[0].stem}, from conda"
    return f"ray {version}, from a wheel"


def describe() -> dict[str, Any]:
    file = _file_of("ray")
    if not file:
        sys.exit("It has no Ray.")
    ray = file.parent
    if not (flavour_rules := ray / "rllib/_distro/flavour.py").exists():
        sys.exit("It has no RLlib from this feedstock, or one from before 2.61.0 build 30.")
    try:
        selected = runpy.run_path(str(flavour_rules))["selected"]()
    except ValueError as error:
        sys.exit(str(error))
    usable = [name for name, module in FRAMEWORKS.items() if _file_of(module)]
    flavour = selected or next(iter(usable), None)
    if flavour not in usable:
        sys.exit(f"It has no {FRAMEWORKS[flavour] if flavour else 'torch and no tensorflow'}.")
    return {
        "flavour": flavour,
        "flavour_is_open": selected is None,
        "lacks_for_export": [m for m in ("rllib_export", *FOR_EXPORT[flavour]) if not _file_of(m)],
        "build": _build(ray),
        "versions": {"Python": platform.python_version(), **_versions()},
    }


if __name__ == "__main__":
    print(json.dumps(describe()))
