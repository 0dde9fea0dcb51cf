"""Checks of the user's own folders and variables, which the private Ray does not use."""

from __future__ import annotations

import os
import shlex
import sys
import tempfile
from pathlib import Path

from . import Check

# The longest socket of a session, but for the process id.
_SOCKET = "session_2000-01-01_00-00-00_000000_/sockets/plasma_store"
_LONGEST_SOCKET, _LONGEST_PID = (103, 5) if sys.platform == "darwin" else (107, 7)


def checks() -> list[Check]:
    return [_temp_folder(), _home_folder(), _token(), _cluster()]


def _ray_folder() -> Path:
    names = ("RAY_TMPDIR", "TMPDIR") if sys.platform == "linux" else ("RAY_TMPDIR",)
    return Path(next((os.environ[name] for name in names if name in os.environ), "/tmp"), "ray")


def _why_unwritable(folder: Path) -> str | None:
    """Tries it, without making the folder or leaving a file."""
    existing = next(path for path in (folder, *folder.parents) if os.path.lexists(path))
    try:
        with tempfile.TemporaryFile(dir=existing, buffering=0) as file:
            file.write(b"\0")
    except OSError as error:
        return f"cannot write to {folder}: {error.strerror}"
    return None


def _temp_folder() -> Check:
    folder = _ray_folder()
    data = {"path": str(folder)}
    fix = "Set RAY_TMPDIR to a folder of your own with a short path, such as /tmp/$USER."
    digits = _LONGEST_SOCKET - len(os.fsencode(folder / _SOCKET))
    if digits < len(str(os.getpid())):
        return Check("temp_folder", "failed", f"{folder} is too long for Ray's sockets", fix, data)
    if why := _why_unwritable(folder):
        return Check("temp_folder", "failed", f"Ray {why}", fix, data)
    if digits < _LONGEST_PID:
        summary = f"{folder} is too long for Ray's sockets whenever the process id is high"
        return Check("temp_folder", "warning", summary, fix, data)
    return Check("temp_folder", "ok", str(folder), data=data)


def _home_folder() -> Check:
    # Building any algorithm makes a folder for its results there.
    folder = Path("~/ray_results").expanduser()
    data = {"path": str(folder)}
    if why := _why_unwritable(folder):
        fix = "Set HOME to a folder that you can write to."
        return Check("home_folder", "failed", f"RLlib {why}", fix, data)
    return Check("home_folder", "ok", f"results go to {folder}", data=data)


def _token() -> Check:
    """Follows the order in which Ray looks for its token."""
    mode = os.environ.get("RAY_AUTH_MODE") or "token"
    if mode.lower() == "disabled":
        return Check("token", "skipped", "RAY_AUTH_MODE is disabled")
    if mode.lower() != "token":
        fix = "Set RAY_AUTH_MODE to token or disabled, or unset it."
        return Check("token", "failed", f"RAY_AUTH_MODE is {mode!r}", fix)
    if os.environ.get("RAY_AUTH_TOKEN"):
        return Check("token", "ok", "from RAY_AUTH_TOKEN")
    named = os.environ.get("RAY_AUTH_TOKEN_PATH")
    file = Path(named or Path("~/.ray/auth_token").expanduser())
    if os.access(file, os.R_OK) and file.is_file() and file.stat().st_size:
        return Check("token", "ok", f"from {file}")
    if named:
        fix = "Set RAY_AUTH_TOKEN_PATH to a file that holds the token, or unset it."
        return Check("token", "failed", f"{file} is missing, empty or unreadable", fix)
    if why := _why_unwritable(file.parent):
        fix = "Set HOME to a folder that you can write to, or RAY_AUTH_TOKEN to a secret."
        return Check("token", "failed", f"ray.init() makes a token, and {why}", fix)
    return Check("token", "ok", f"ray.init() will make {file}")


def _cluster() -> Check:
    address, record = os.environ.get("RAY_ADDRESS"), _ray_folder() / "ray_current_cluster"
    if address and address != "local":
        joins, way_out = f"{address}, from RAY_ADDRESS", "unset RAY_ADDRESS"
    elif not address and os.path.exists(record):
        joins, way_out = (
            "the cluster of an earlier `ray start`",
            f"delete {shlex.quote(str(record))}",
        )
    else:
        return Check("cluster", "ok", "ray.init() starts its own")
    fix = f"This report does not cover it. Try `ray status`; if that cluster is gone, {way_out}."
    return Check("cluster", "warning", f"ray.init() joins {joins}", fix)
