"""Rewrites the commands in a piece of advice so that they run, and act on this environment.

In a venv, pip acts on the venv, and conda on the environment that it was made from.
"""

from __future__ import annotations

import importlib.util
import json
import os
import re
import shlex
import shutil
import sys
from pathlib import Path

NO_CLIENT = (
    " This machine has no conda, mamba or micromamba. If a bundle made this environment, make "
    "that change to the bundle and install it again; otherwise install micromamba first."
)
# A command that was rewritten before names its prefix, and is left alone.
_CONDA = re.compile(r"`conda (install|remove) (?!--prefix)([^`]*)`")
_PIP = re.compile(r"`pip (check|install|uninstall)\b")


def runnable(advice: str) -> str:
    advice = _PIP.sub(lambda found: f"`{_pip(found[1])}", advice)
    advice = advice.replace("`ray ", f"`{_program('ray') or 'ray'} ")
    if not _CONDA.search(advice):
        return advice
    if not (client := _client()):
        return _CONDA.sub(r"\1 \2", advice).replace("Run ", "You need to ") + NO_CLIENT
    return _CONDA.sub(lambda found: f"`{_command(client, found[1])} {found[2]}`", advice)


def _program(name: str, prefixes: tuple[str, ...] = ()) -> str | None:
    """A venv has no commands for the packages that it takes from the environment below it."""
    for prefix in prefixes or (sys.prefix, sys.base_prefix):
        if (own := Path(prefix, "bin", name)).exists():
            return name if shutil.which(name) == str(own) else shlex.quote(str(own))
    return None


def _pip(verb: str) -> str:
    python = shlex.quote(sys.executable)
    if own := _program("pip", (sys.prefix,)):
        return f"{own} {verb}"
    if importlib.util.find_spec("pip"):
        return f"{python} -m pip {verb}"
    if shutil.which("uv"):
        return f"uv pip {verb} --python {python}"
    return f"pip --python {python} {verb}"


def _client() -> str | None:
    for name in ("conda", "mamba", "micromamba"):
        if shutil.which(name):
            return name
        # An activated shell may have it only as a function.
        for path in (os.environ.get(f"{name.upper()}_EXE"), Path(sys.base_prefix, "bin", name)):
            if path and os.access(path, os.X_OK):
                return shlex.quote(str(path))
    return None


def _command(client: str, verb: str) -> str:
    channels = _channels() if verb == "install" else []
    if client == "conda" and os.environ.get("CONDA_PREFIX") == sys.base_prefix and not channels:
        return f"conda {verb}"
    return f"{client} {verb} {shlex.join(['--prefix', sys.base_prefix, *channels])}"


def _channels() -> list[str]:
    """The folder that our packages came from, unless the environment's settings name it."""
    if Path(sys.base_prefix, ".condarc").exists():
        return []
    for record in Path(sys.base_prefix, "conda-meta").glob("ray-core-*.json"):
        channel = json.loads(record.read_text()).get("url", "").rsplit("/", 2)[0]
        if channel.startswith("file://") and Path(channel.removeprefix("file://")).is_dir():
            return ["--channel", channel, "--channel", "conda-forge"]
    return []
