"""The command line of build-locally.py."""

from __future__ import annotations

import argparse
import os
import shutil
import subprocess
import sys
from pathlib import Path

from .. import ROOT
from ..bootstrap import configs, install_target, origins, toolchain
from ..bootstrap.errors import FeedstockError, exit_with

QUICK_COMPRESSION = 3


def _path(text: str) -> Path:
    return Path(text).expanduser().resolve()


def parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="build-locally.py",
        description="Build, audit and test the packages, into a local conda channel.",
    )
    add = parser.add_argument
    add("config", nargs="?", help="a platform or a name from --list (default: this machine)")
    add("--python", metavar="3.11|3.12|3.13|all", help="default: 3.11")
    add("--install", type=_path, metavar="PREFIX", help="make or update an environment there")
    add(
        "--flavour",
        "--flavor",
        type=str.lower,
        choices=install_target.FLAVOURS,
        metavar="torch|tf",
        help="with --install, the framework (default: torch)",
    )
    add(
        "--output-dir",
        type=_path,
        metavar="DIR",
        help="the channel to add to (default: build_artifacts/)",
    )
    add("--wheels", action="store_true", help="also write a wheel for pip and uv, to DIR/wheels/")
    add("--no-test", action="store_true", help="build and audit only")
    add("--builder", type=str.lower, choices=("conda-build", "boa"), default="conda-build")
    add(
        "--compression",
        type=int,
        choices=range(1, 23),
        default=QUICK_COMPRESSION,
        metavar="1..22",
        help="zstd level (default: %(default)s; feedstock CI uses 22)",
    )
    origin = parser.add_mutually_exclusive_group().add_argument
    origin("--wheel", type=Path, metavar="FILE", help="package this Ray wheel")
    origin(
        "--from-source",
        nargs="?",
        const="",
        metavar="CHECKOUT",
        help="compile Ray, from this checkout or else from the release's commit",
    )
    add("--list", action="store_true", help="show the configs and stop")
    add("--filter", metavar="GLOB", help="consider only the configs that match")
    add("--docker", action="store_true", help="run feedstock CI's own script instead")
    add("--debug", action="store_true", help="set up an environment with `conda debug`")
    add("--output-id", metavar="ID", help="with --debug, the output to set up")
    return parser


def run_ci_script(config: configs.Config, options: argparse.Namespace) -> int:
    defaults = parser().parse_args([])
    local = ("install", "output_dir", "no_test", "builder", "compression", "wheels")
    for name in (*local, "wheel", "from_source"):
        if getattr(options, name) != getattr(defaults, name):
            flag = "--" + name.replace("_", "-")
            raise FeedstockError(f"CI's script has no {flag}. Drop it, or drop --docker.")
    on_mac = config.platform.startswith("osx") and sys.platform == "darwin"
    if on_mac and not os.environ.get("OSX_SDK_DIR"):
        raise FeedstockError(
            "CI's script downloads Apple's SDK. To accept its licence, set OSX_SDK_DIR "
            "to an absolute path; or drop --docker."
        )
    if not on_mac and not _docker_runs():
        raise FeedstockError("Docker is not running. Start it, or drop --docker.")
    variables = {
        "MINIFORGE_HOME": str(ROOT / "miniforge3"),
        **os.environ,
        "CONFIG": config.name,
        "UPLOAD_PACKAGES": "False",
        "IS_PR_BUILD": "True",
        "BUILD_WITH_CONDA_DEBUG": str(int(options.debug)),
        "BUILD_OUTPUT_ID": options.output_id or "",
    }
    script = ".scripts/run_osx_build.sh" if on_mac else ".scripts/run_docker_build.sh"
    try:
        return subprocess.call([script], cwd=ROOT, env=variables)
    finally:
        (ROOT / "recipe" / "recipe-scripts-license.txt").unlink(missing_ok=True)


def _docker_runs() -> bool:
    if not shutil.which("docker"):
        return False
    return subprocess.run(["docker", "info"], capture_output=True, check=False).returncode == 0


def run() -> int:
    options = parser().parse_args()
    if options.list:
        print("\n".join(config.name for config in configs.matching(options.filter)))
        return 0
    if options.output_id and not options.debug:
        raise FeedstockError("--output-id chooses what --debug sets up. Add --debug.")
    if options.flavour and not options.install:
        raise FeedstockError("--flavour chooses what --install installs. Add --install PREFIX.")
    if options.install and options.debug:
        raise FeedstockError("--debug builds nothing to install. Drop it, or drop --install.")
    if options.wheels and options.debug:
        raise FeedstockError(
            "--debug builds nothing to make a wheel of. Drop it, or drop --wheels."
        )
    if options.wheels and options.from_source is not None:
        raise FeedstockError(
            "A Ray from --from-source needs conda's C++ runtime, which a wheel cannot ask for. "
            "Drop one of the two, or build Ray's wheel yourself and pass it with --wheel."
        )
    python = options.python or (options.install and install_target.python_in(options.install))
    chosen = configs.select(options.config, python, options.filter)
    if options.docker:
        return max(run_ci_script(config, options) for config in chosen)

    into = options.install and install_target.choose(options.install, options.flavour, chosen)
    origin = origins.choose(options.wheel, options.from_source, chosen)
    # The restarted process must not ask again which config was meant.
    answer = [chosen[0].name] if options.config is None and len(chosen) == 1 else []
    toolchain.enter([str(ROOT / "build-locally.py"), *answer, *sys.argv[1:]], only_to_build=True)

    from . import steps as build_steps

    return build_steps.run(chosen, origin, options, into)


def main() -> None:
    exit_with(run)
