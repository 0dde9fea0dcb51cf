"""Whether a node forks RLlib's workers. It does if it has a folder for its templates.

rllib-doctor runs this file without importing Ray.
"""

from __future__ import annotations

import contextlib
import os
import shutil
import sys
import threading
import time
from pathlib import Path
from typing import Any

VARIABLE = "RAY_WORKER_TEMPLATE"
TITLE = "ray::TEMPLATE"
_REAPER = "template reaper"


def override() -> bool | None:
    """What the user asked for, if anything."""
    text = os.environ.get(VARIABLE, "")
    word = text.strip().lower()
    if word in ("1", "true", "yes", "on"):
        return True
    if word in ("0", "false", "no", "off"):
        return False
    if not word:
        return None

    import click

    # `ray start` prints a ClickException without a traceback.
    class BadSetting(click.ClickException, ValueError):
        pass

    raise BadSetting(f"{VARIABLE} is {text!r}. Set it to 0 or 1, or unset it.")


def decide(gpus: float) -> tuple[bool, str]:
    """Whether a node with that many GPUs forks workers, and the reason."""
    if (wanted := override()) is not None:
        return wanted, f"{VARIABLE} is {int(wanted)}"
    if sys.platform != "linux":
        return False, "the default outside Linux"
    return True, "the default on Linux" + (", for workers without a GPU" if gpus else "")


def prepare(node: Any) -> None:
    """Called before `node` starts any process."""
    from ray._distro.worker_template.launcher import folder_of

    forks, _ = decide(node.get_resource_and_label_spec().num_gpus)
    folder = folder_of(node.raylet_socket_name)
    shutil.rmtree(folder, ignore_errors=True)
    if forks:
        # Whoever reaches a template runs code as its owner, and Ray's folders are open to all.
        os.makedirs(folder, mode=0o700, exist_ok=True)
        if os.getpid() == 1 and not any(t.name == _REAPER for t in threading.enumerate()):
            threading.Thread(target=_reap_templates, name=_REAPER, daemon=True).start()


def _reap_templates() -> None:
    """A template is an orphan, so in a container it becomes the child of this process."""
    while True:
        time.sleep(1)
        for name in Path("/proc").glob("[0-9]*/comm"):
            with contextlib.suppress(OSError):
                if name.read_text().strip() == TITLE:
                    os.waitpid(int(name.parent.name), os.WNOHANG)
