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

from . import Check, release
from .commands import runnable

MODULES = {"torch": "torch", "tf": "tensorflow"}
CONDA_PACKAGES = {"torch": "pytorch", "tf": "tensorflow"}
FORCE_CONDA = "Run `conda install --force-reinstall {}`, or make a fresh environment."

# Our Ray lies beside this package. In a venv, that may be in the environment below.
SITE_PACKAGES = Path(__file__).parents[1]
# The files that ray/rllib/_distro/flavour.py goes by. They outlast `pip uninstall ray`.
MARKERS = SITE_PACKAGES / "ray" / "rllib" / "_flavours"


def conda_record(name: str) -> dict[str, Any]:
    """What conda noted about an installed package; empty if it did not install it."""
    for file in Path(sys.base_prefix, "conda-meta").glob(f"{name}-*.json"):
        if file.name.rsplit("-", 2)[0] == name:
            return dict(json.loads(file.read_text()))
    return {}


def conda_build(name: str) -> str | None:
    """The installed conda package's version and build string."""
    record = conda_record(name)
    return "{version} {build}".format(**record) if record else None


def is_wheel() -> bool:
    """Whether RLlib came as our wheel, and not as conda packages."""
    return (MARKERS / "pip").exists()


def installed_flavour() -> str | None:
    marked = [name for name in MODULES if (MARKERS / name).exists()]
    if len(marked) == 1:
        return marked[0]
    return next(iter(_importable()), None) if is_wheel() else None


def _our_rays() -> list[importlib.metadata.Distribution]:
    """One, unless an installer has written over another's files."""
    return list(importlib.metadata.distributions(name="ray", path=[str(SITE_PACKAGES)]))


def install_command(output: str) -> str:
    """For a conda package such as ray-rllib-tf, or the wheel's extra that stands for it."""
    if not is_wheel():
        return f"`conda install {output}`"
    # With its build, which no stock Ray can satisfy.
    version = max((ray.version for ray in _our_rays()), key=len)
    return f'`pip install "ray[{output.removeprefix("ray-")}]=={version}"`'


def _install_a_flavour() -> str:
    return f"Run {install_command('ray-rllib-torch')}, or {install_command('ray-rllib-tf')}."


def how_to_add(module: str | None) -> str | None:
    """For our other commands, which the wheel holds even without the extras that they need."""
    if not all(map(importlib.util.find_spec, ("gymnasium", "pyarrow", "tree"))):
        return runnable(_install_a_flavour())
    if module in ("onnx", "onnxruntime"):
        return runnable(f"Run {install_command('ray-rllib-export')}.")
    return None


def reinstall_ray() -> str:
    if is_wheel():
        return "Add what `pip check` lists, or `pip uninstall ray` and install our wheel again."
    return FORCE_CONDA.format("ray-core")


def from_pip() -> list[str]:
    """The distributions that conda did not install."""
    others = (d for d in importlib.metadata.distributions() if _installer(d) in ("pip", "uv"))
    return sorted({distribution.name for distribution in others})


def _installer(distribution: importlib.metadata.Distribution) -> str:
    return (distribution.read_text("INSTALLER") or "another tool").strip()


def _lies_in(folder: Path, prefix: str) -> bool:
    return folder.resolve().is_relative_to(Path(prefix).resolve())


def _folder_of(framework: str) -> Path | None:
    """The folder of sys.path in which Python finds it."""
    spec = importlib.util.find_spec(MODULES[framework])
    # `conda remove pytorch` leaves a folder with no code, which has no origin.
    if not (spec and spec.origin):
        return None
    file = Path(spec.origin)
    return file.parents[1] if file.name == "__init__.py" else file.parent


def pip_name(framework: str) -> str | None:
    """The distribution that holds it, unless it is conda's."""
    folder, module = _folder_of(framework), MODULES[framework]
    for distribution in importlib.metadata.distributions(path=[str(folder)] if folder else []):
        owns = any(path.parts[0] in (module, f"{module}.py") for path in distribution.files or ())
        if owns and _installer(distribution) != "conda":
            return distribution.name
    return None


def _uninstall(name: str, folder: Path) -> str:
    # A venv's pip leaves the environment below it alone.
    below = _lies_in(folder, sys.base_prefix) and not _lies_in(folder, sys.prefix)
    pip = f"{shlex.quote(f'{sys.base_prefix}/bin/python')} -m pip" if below else "pip"
    return f"`{pip} uninstall {shlex.quote(name)}`"


def removal(framework: str) -> str:
    """How to take the framework that Python finds away, in the way that it came."""
    folder = _folder_of(framework)
    if folder and (name := pip_name(framework)):
        return f"run {_uninstall(name, folder)}"
    if folder and not _lies_in(folder, sys.base_prefix):
        return f"take {folder} off PYTHONPATH"
    return f"run `conda remove {CONDA_PACKAGES[framework]}`"


def repair(framework: str) -> str:
    """What to do about a framework that does not import."""
    if not _folder_of(framework):
        return f"Run {install_command(f'ray-rllib-{framework}')}."
    away = removal(framework)
    fix = FORCE_CONDA.format("pytorch libtorch" if framework == "torch" else "tensorflow tf-keras")
    if "conda remove" in away:
        return fix
    if is_wheel():
        return f"First {away}. Then run {install_command(f'ray-rllib-{framework}')}."
    return f"This copy is not conda's, so first {away}. {fix}"


def _importable() -> list[str]:
    return [name for name in MODULES if _folder_of(name)]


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
    build = None if is_wheel() else conda_build(f"ray-rllib-{flavour}")
    data = {"flavour": flavour, "build": build, "override": override}
    if override and override not in (*MODULES, "any"):
        fix = "Set RLLIB_FRAMEWORK to torch, tf or any, or unset it."
        return Check("flavour", "failed", f"RLLIB_FRAMEWORK is {override!r}", fix, data)
    if not flavour:
        fix = _install_a_flavour()
        if _importable():
            return Check("flavour", "warning", "none installed", fix, data)
        return Check("flavour", "failed", "none, and no framework", fix, data)
    name = f"the wheel, with {MODULES[flavour]}" if is_wheel() else f"ray-rllib-{flavour} {build}"
    overridden = f", overridden by RLLIB_FRAMEWORK={override}" if override else ""
    return Check("flavour", "ok", f"{name}{overridden}", data=data)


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
    if is_wheel():
        fix += f" To train with it instead, set RLLIB_FRAMEWORK={strays[0]}."
    summary = f"{module} is installed as well"
    return Check("second_framework", "warning", summary, fix, {"module": module})


def _ray_package() -> Check:
    folder, rays = release.ray_folder(), _our_rays()
    if folder is None:
        return Check("ray_package", "failed", "Ray is not installed", reinstall_ray())
    # A wheel in a venv has nothing to do with the ray-core below it.
    of_conda = conda_build("ray-core") if _lies_in(SITE_PACKAGES, sys.base_prefix) else None
    data = {"build": of_conda, "location": str(folder), "release": release.describe()[0]}
    if not folder.parent.samefile(SITE_PACKAGES):
        fix = "Take it off PYTHONPATH, or run `pip uninstall ray` if pip put it there."
        return Check("ray_package", "failed", f"the Ray in {folder} hides ours", fix, data)

    back_to_conda = (
        f"Run {_uninstall('ray', SITE_PACKAGES)}, "
        "then `conda install --force-reinstall ray-core ray-rllib`."
    )
    if not is_wheel():
        if others := set(map(_installer, rays)) - {"conda"}:
            summary = f"{min(others)} installed a Ray over ours, without our patches"
            return Check("ray_package", "failed", summary, back_to_conda, data)
        return Check("ray_package", "ok", f"ray-core {of_conda}", data=data)
    if of_conda:
        summary = "our wheel and ray-core share their files, and an update would mix the two"
        return Check("ray_package", "warning", summary, back_to_conda, data)
    if len(rays) > 1:
        fix = "Run `pip uninstall ray` until no Ray is left, and install our wheel again."
        return Check("ray_package", "failed", "another Ray shares our wheel's files", fix, data)
    return Check("ray_package", "ok", f"{data['release']}, as a wheel", data=data)
