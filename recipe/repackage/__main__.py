"""Run by build.sh, with conda-build's variables in the environment."""

from __future__ import annotations

import os
import sys
from pathlib import Path

from . import RepackageError, digest
from .staging import Stage
from .wheels import Wheel


def obtain_wheels() -> dict[str, Path]:
    """Every wheel that is pinned for this platform; Ray's may be given instead."""
    given = os.environ.get("RAY_WHEEL")
    files = {"ray": Path(given)} if given else {}
    for project, variable in (
        ("ray", "PKG_VERSION"),
        ("tensorflow", "TENSORFLOW_VERSION"),
        ("tensorflow-metal", "METAL_VERSION"),
    ):
        wheel = Wheel(
            project,
            os.environ[variable],
            os.environ["target_platform"],  # noqa: SIM112
            "{}.{}".format(*sys.version_info),
        )
        if project not in files and wheel.pin():
            cache = Path(os.environ["RAY_FEEDSTOCK_CACHE"])
            files[project] = wheel.fetch(cache, wheel.pin())
    if "ray" not in files:
        raise RepackageError(
            "recipe/wheels.json pins no Ray wheel for this platform and Python. "
            "Build with one of the files in .ci_support/."
        )
    return files


def main() -> None:
    stage = Stage(Path(os.environ["SRC_DIR"]), os.environ["target_platform"])  # noqa: SIM112
    try:
        if os.environ["RAY_ORIGIN"] == "pinned":
            digest.require_current()
        stage.state_build(int(os.environ["PKG_BUILDNUM"]), os.environ["RAY_ORIGIN"])
        for project, wheel in obtain_wheels().items():
            stage.add_wheel(project, wheel)
        stage.add_own_files()
        stage.install_small_outputs(Path(os.environ["PREFIX"]))
    except RepackageError as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
