"""python3 -m feedstock patches test: tests of tests/ray/ on a workspace's code, with no build."""

import argparse
import hashlib
import os
import subprocess
from pathlib import Path

from support import HOST, ISOLATED, LINUX, RAY_TESTS, environments_for
from workshop import Workshop, folder_for

from feedstock import RECIPE
from feedstock.bootstrap import conda_settings
from feedstock.bootstrap.errors import FeedstockError, exit_with
from recipe.repackage import digest


def kept_workshop():
    """The workspace takes the place of our code, so only another meta.yaml outdates it."""
    recipe = digest.NUMBERING.sub(b"", (RECIPE / "meta.yaml").read_bytes())
    folder = folder_for(
        conda_settings.cache() / "patch-tests", hashlib.sha256(recipe).hexdigest()[:7]
    )
    if not any(folder.iterdir()):
        print("Making the environments for these tests, once. That takes a few minutes.")
    return Workshop(folder)


def main():
    parser = argparse.ArgumentParser(
        usage="python3 -m feedstock patches test FILE[::NAME] [--only ENVIRONMENT] [OPTION...]",
        allow_abbrev=False,
    )
    parser.add_argument("workspace", type=Path)
    parser.add_argument("test", metavar="FILE[::NAME]")
    parser.add_argument("--only")
    options, for_pytest = parser.parse_known_args()
    file = Path(options.test.partition("::")[0]).resolve()
    if not (options.workspace / "ray").is_dir():
        raise FeedstockError(f"{options.workspace} is no workspace. Run `patches edit` first.")
    if file not in (*RAY_TESTS, RECIPE / "tests/test_mps.py"):
        raise FeedstockError(f"{file} is no test file of tests/ray/. Name one that is.")
    environments = environments_for(file)
    if options.only not in (None, *environments):
        raise FeedstockError(f"With --only, choose {' or '.join(environments)} for {file.name}.")
    if HOST != LINUX:
        raise FeedstockError(
            "A workspace holds Ray's programs for x86-64 Linux. On this machine, run "
            "`patches save` and then `test tests/packages/test_installed.py -k TOPIC`."
        )

    workshop, statuses = kept_workshop(), []
    for environment in [options.only] if options.only else environments:
        print(f"In the environment {environment}:", flush=True)
        prefix, variables = workshop.setting(environment, options.workspace)
        variables["PYTHONPATH"] += f"{os.pathsep}{file.parent}"
        # A workspace holds the markers of both flavours.
        variables["RLLIB_FRAMEWORK"] = "tf" if environment.startswith("tf") else "torch"
        command = [*ISOLATED, prefix / "bin/python", "-m", "pytest", options.test, *for_pytest]
        statuses.append(subprocess.call(command, env=variables, stdin=subprocess.DEVNULL))
    return max(statuses)


if __name__ == "__main__":
    exit_with(main)
