"""python3 -m feedstock solve: whether each flavour can be installed from today's conda-forge.

Nothing is built. The recipe's outputs enter the solver as an index without packages.
"""

from __future__ import annotations

import argparse
import json
import subprocess
import tempfile
from pathlib import Path
from typing import Any

from ..bootstrap import conda_settings, configs, toolchain
from ..bootstrap.configs import Config
from ..bootstrap.errors import FeedstockError
from ..bootstrap.process import Command, network_or_disk_trouble

# Each flavour, and the packages whose versions are reported.
FLAVOURS = {"ray-rllib-torch": ("pytorch",), "ray-rllib-tf": ("tensorflow", "tf-keras")}
EXPORTER = "ray-rllib-export"


class Unsolvable(Exception):
    """Holds the solver's explanation."""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("config", nargs="?", help="such as linux-aarch64 (default: all)")
    parser.add_argument("--python", default="all", metavar="VERSION", help="default: all")


def run(options: argparse.Namespace) -> int:
    failures = 0
    for config in configs.select(options.config, options.python, "*"):
        records = recipe_records(config)
        for flavour in (record["name"] for record in records if record["name"] in FLAVOURS):
            for beside in ((), (EXPORTER,)):
                try:
                    outcome = describe(flavour, solve(flavour, config, records, *beside))
                except Unsolvable as error:
                    failures += 1
                    outcome = f"FAILED\n{error}\n"
                print(f"{config}, {' with '.join([flavour, *beside])}: {outcome}", flush=True)
    if failures:
        raise FeedstockError(f"{failures} of these failed. docs/ci.md says what to do.")
    return 0


def recipe_records(config: Config) -> list[dict[str, Any]]:
    # Only the toolchain has conda-build, and the options are parsed before it is entered.
    from ..artifacts import recipe_files

    return [
        {
            "name": name,
            "version": output.version(),
            "build": output.build_id(),
            "build_number": 0,
            "depends": output.get_value("requirements/run"),
            "constrains": output.get_value("requirements/run_constrained", []),
        }
        for name, output in recipe_files.render(config).items()
    ]


def solve(
    flavour: str, config: Config, records: list[dict[str, Any]], *beside: str
) -> dict[str, str]:
    """The version of each package that a user would get."""
    from recipe.repackage.platforms import PLATFORMS

    with tempfile.TemporaryDirectory() as folder:
        channel = Path(folder, "channel")
        for subdir, listed in ((config.platform, records), ("noarch", [])):
            files = {"{name}-{version}-{build}.conda".format(**r): r for r in listed}
            (channel / subdir).mkdir(parents=True)
            (channel / subdir / "repodata.json").write_text(json.dumps({"packages.conda": files}))
        command: Command = [toolchain.tool("micromamba"), "create", "--dry-run", "--json"]
        command += ["--prefix", Path(folder, "env"), "--platform", config.platform]
        command += ["--channel", channel.as_uri(), *conda_settings.CONDA_FORGE]
        command += ["--strict-channel-priority", f"python={config.python}", flavour, *beside]
        variables = {
            **conda_settings.mamba_variables(),
            **PLATFORMS[config.platform].assumed_system,
        }
        solver = subprocess.run(command, env=variables, capture_output=True, text=True, check=False)
    if solver.returncode == 0:
        return {p["name"]: p["version"] for p in json.loads(solver.stdout)["actions"]["LINK"]}
    if trouble := network_or_disk_trouble(solver.stdout + solver.stderr):
        raise FeedstockError(f"Could not ask conda-forge. {trouble}")
    raise Unsolvable((solver.stderr or solver.stdout).strip())


def describe(flavour: str, versions: dict[str, str]) -> str:
    named = ", ".join(f"{name} {versions[name]}" for name in FLAVOURS[flavour])
    if len({tuple(versions[name].split(".")[:2]) for name in FLAVOURS[flavour]}) > 1:
        raise Unsolvable(f"The solver chose {named}, which do not work together.")
    return named
