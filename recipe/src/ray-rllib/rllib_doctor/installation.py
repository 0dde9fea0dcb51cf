"""Checks of what is installed, made without importing any of it."""

from __future__ import annotations

import importlib.metadata
import importlib.util
import json
import os
import shlex
import sys
from pathlib import Path
from typing import Any

from . import Check

MODULES = {"torch": "torch", "tf": "tensorflow"}
CONDA_PACKAGES = {"torch": "pytorch", "tf": "tensorflow"}
INSTALL_A_FLAVOUR = "Run `conda install ray-rllib-torch`, or `conda install ray-rllib-tf`."

# The files that ray/rllib/_distro/flavour.py goes by. They outlast `pip uninstall ray`.
MARKERS = Path(__file__).parents[1] / "ray" / "rllib" / "_flavours"


def conda_record(name: str) -> dict[str, Any]:
    """What conda noted about an installed package; empty if it did not install it."""
    for file in Path(sys.prefix, "conda-meta").glob(f"{name}-*.json"):
        if file.name.rsplit("-", 2)[0] == name:
            return dict(json.loads(file.read_text()))
    return {}


def conda_build(name: str) -> str | None:
    """The installed conda package's version and build string."""
    record = conda_record(name)
    return "{version} {build}".format(**record) if record else None


def installed_flavour() -> str | None:
    marked = [name for name in MODULES if (MARKERS / name).exists()]
    return marked[0] if len(marked) == 1 else None


def from_pip() -> list[str]:
    """The distributions that conda did not install."""
    others = (d for d in importlib.metadata.distributions() if _installer(d) in ("pip", "uv"))
    return sorted({distribution.name for distribution in others})


def _installer(distribution: importlib.metadata.Distribution) -> str:
    return (distribution.read_text("INSTALLER") or "another tool").strip()


def removal(framework: str) -> str:
    """How to take the framework that Python finds away, in the way that it came."""
    module = MODULES[framework]
    spec = importlib.util.find_spec(module)
    file = Path(spec.origin if spec and spec.origin else sys.prefix)
    folder = file.parents[1] if file.name == "__init__.py" else file.parent
    for distribution in importlib.metadata.distributions(path=[str(folder)]):
        owns = any(path.parts[0] in (module, file.name) for path in distribution.files or ())
        if owns and _installer(distribution) != "conda":
            return f"run `pip uninstall {shlex.quote(distribution.name)}`"
    if not folder.resolve().is_relative_to(Path(sys.prefix).resolve()):
        return f"take {folder} off PYTHONPATH"
    return f"run `conda remove {CONDA_PACKAGES[framework]}`"


def _importable() -> list[str]:
    specs = {name: importlib.util.find_spec(module) for name, module in MODULES.items()}
    # `conda remove pytorch` leaves a folder with no code, which has no origin.
    return [name for name, spec in specs.items() if spec and spec.origin]


def framework_in_use() -> str | None:
    """The framework that RLlib's default config would use: "torch" or "tf"."""
    override = os.environ.get("RLLIB_FRAMEWORK")
    if override in MODULES:
        return override
    return installed_flavour() or next(iter(_importable()), None)


def checks() -> list[Check]:
    return [_flavour(), _second_framework(), _ray_package()]


def _flavour() -> Check:
    flavour, override = installed_flavour(), os.environ.get("RLLIB_FRAMEWORK")
    build = conda_build(f"ray-rllib-{flavour}")
    data = {"flavour": flavour, "build": build, "override": override}
    if override and override not in (*MODULES, "any"):
        fix = "Set RLLIB_FRAMEWORK to torch, tf or any, or unset it."
        return Check("flavour", "failed", f"RLLIB_FRAMEWORK is {override!r}", fix, data)
    if not flavour:
        if _importable():
            return Check("flavour", "warning", "none installed", INSTALL_A_FLAVOUR, data)
        return Check("flavour", "failed", "none, and no framework", INSTALL_A_FLAVOUR, data)
    overridden = f", overridden by RLLIB_FRAMEWORK={override}" if override else ""
    return Check("flavour", "ok", f"ray-rllib-{flavour} {build}{overridden}", data=data)


def _second_framework() -> Check:
    # The flavour's own framework must stay, even while RLLIB_FRAMEWORK names the other.
    wanted = {installed_flavour(), framework_in_use()}
    strays = [name for name in _importable() if name not in wanted]
    if os.environ.get("RLLIB_FRAMEWORK") == "any":
        return Check("second_framework", "skipped", "RLLIB_FRAMEWORK allows both")
    if not strays:
        return Check("second_framework", "ok", "none that goes unused")
    module = MODULES[strays[0]]
    fix = f"RLlib does not need it. To be rid of it, {removal(strays[0])}."
    summary = f"{module} is installed as well"
    return Check("second_framework", "warning", summary, fix, {"module": module})


def _ray_package() -> Check:
    repair = "then `conda install --force-reinstall ray-core ray-rllib`"
    spec, build = importlib.util.find_spec("ray"), conda_build("ray-core")
    if spec is None or spec.origin is None:
        fix = "Run `conda install --force-reinstall ray-core`."
        return Check("ray_package", "failed", "Ray is not installed", fix)
    folder = Path(spec.origin).parent
    data = {"build": build, "location": str(folder)}
    if not folder.resolve().is_relative_to(Path(sys.prefix).resolve()):
        fix = "Take it off PYTHONPATH, or run `pip uninstall ray` if pip put it there."
        return Check("ray_package", "failed", f"the Ray in {folder} hides ours", fix, data)
    installers = set(map(_installer, importlib.metadata.distributions(name="ray")))
    if others := installers - {"conda"}:
        summary = f"{min(others)} installed a Ray over ours, without our patches"
        return Check("ray_package", "failed", summary, f"Run `pip uninstall ray`, {repair}.", data)
    return Check("ray_package", "ok", f"ray-core {build}", data=data)
