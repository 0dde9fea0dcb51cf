"""Reports whether Ray forks RLlib's workers from a template on this machine."""

from __future__ import annotations

import runpy

from . import Check, release

NAME = "worker_template"
SWITCH = "_distro/worker_template/switch.py"
FIX = "Set it to 0 or 1, or unset it."


def check(earlier: list[Check]) -> Check:
    ray = release.ray_folder()
    switch = ray / SWITCH if ray else None
    if not (switch and switch.exists()):
        return Check(NAME, "skipped", "this copy of Ray has none")
    started = next((c for c in earlier if c.name == "ray_start" and c.status == "ok"), None)
    try:
        # By its path, so that Ray is not imported here.
        forks, reason = runpy.run_path(str(switch))["decide"](started and started.data["gpus"])
    except ValueError as error:
        return Check(NAME, "failed", str(error).removesuffix(f". {FIX}"), FIX)
    if not started:
        return Check(NAME, "skipped", "an earlier check failed")
    state = "on: RLlib's workers share their imports" if forks else "off"
    return Check(NAME, "ok", f"{state} ({reason})", data={"enabled": forks, "reason": reason})
