"""Checks of what is installed, made without importing any of it."""

from __future__ import annotations

import importlib.metadata
import importlib.util
import json
import os
import sys
from pathlib import Path

from . import Check

MODULES = {"torch": "torch", "tf": "tensorflow"}
INSTALL_A_FLAVOUR = "Run `conda install ray-rllib-torch`, or `conda install ray-rllib-tf`."


def conda_build(name: str) -> str | None:
    """The installed conda package's version and build string."""
    for file in Path(sys.prefix, "conda-meta").glob(f"{name}-[0-9]*.json"):
        return "{version} {build}".format(**json.loads(file.read_text()))
    return None


def installed_flavour() -> str | None:
    return next((name for name in MODULES if conda_build(f"ray-rllib-{name}")), None)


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
    strays = [MODULES[name] for name in _importable() if name != framework_in_use()]
    if not strays:
        return Check("second_framework", "ok", "none")
    fix = f"RLlib does not need it. To free the space, run `pip uninstall {strays[0]}`."
    summary = f"{strays[0]} is installed as well"
    return Check("second_framework", "warning", summary, fix, {"module": strays[0]})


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
    installers = {
        (distribution.read_text("INSTALLER") or "another tool").strip()
        for distribution in importlib.metadata.distributions(name="ray")
    }
    if others := installers - {"conda"}:
        summary = f"{min(others)} installed a Ray over ours, without our patches"
        return Check("ray_package", "failed", summary, f"Run `pip uninstall ray`, {repair}.", data)
    return Check("ray_package", "ok", f"ray-core {build}", data=data)
