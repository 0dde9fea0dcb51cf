"""What the tests share: running programs, and finding wheels and scenarios."""

import ast
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from feedstock import RECIPE, ROOT, configs, recipe_files, toolchain

ISOLATED = [sys.executable, RECIPE / "tests" / "isolated.py"]
SCENARIO_PATH = [RECIPE / "tests", ROOT / "tests" / "scenarios"]
LINUX = configs.find("linux-64", "3.11")
# Another Python than the default, so that CI builds more than one.
ARM = configs.find("linux-aarch64", "3.13")
MAC = configs.find("osx-arm64", "3.11")


def run(*command, check=True, **options):
    result = subprocess.run(
        [str(part) for part in command],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
        **{"timeout": 2400, **options},
    )
    assert not check or result.returncode == 0, result.stdout[-6000:]
    return result


def build_locally(*arguments, root=ROOT, **options):
    return run(sys.executable, root / "build-locally.py", *arguments, **options)


def assert_refused(result, *phrases):
    assert result.returncode != 0, result.stdout
    assert "Traceback" not in result.stdout, result.stdout
    for phrase in phrases:
        assert phrase in result.stdout, result.stdout


def pinned_wheel(config, project="ray"):
    (wheel,) = (w for w in recipe_files.pinned_wheels(config) if w.project == project)
    return wheel.fetch(toolchain.cache(), wheel.pin())


def copy_of_the_project(folder):
    """What a clone would hold, with any uncommitted changes."""
    listed = run("git", "-C", ROOT, "ls-files", "-z", "-co", "--exclude-standard").stdout
    for name in filter(None, listed.split("\0")):
        if (ROOT / name).exists():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes((ROOT / name).read_bytes())
            (folder / name).chmod((ROOT / name).stat().st_mode)
    return folder


def snapshot(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {path: path.read_bytes() for path in files if "__pycache__" not in path.parts}


def user_variables(*python_path, **more):
    """A user's shell: no environment activated, and none of the toolchain's settings."""
    inherited = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(("CONDA", "PYTHON", "RLLIB_", "TF_"))
    }
    path = os.pathsep.join(map(str, python_path))
    return {**inherited, **({"PYTHONPATH": path} if path else {}), **more}


def scenarios_in(file):
    """The scenarios of a file, as pytest parameters."""
    found = []
    for node in ast.parse((ROOT / file).read_text()).body:
        kinds = {ast.unparse(decorator) for decorator in getattr(node, "decorator_list", [])}
        if kinds & {"scenario", "slow_scenario"}:
            marks = [pytest.mark.slow] * ("slow_scenario" in kinds)
            found.append(pytest.param(file, node.name, marks=marks, id=node.name))
    return found


def run_scenarios(prefix, file, names, variables):
    """Map each name to None, or to why it failed."""
    with tempfile.TemporaryDirectory() as folder:
        report = Path(folder, "report")
        report.touch()
        command = [*ISOLATED, prefix / "bin" / "python", ROOT / file, *names]
        variables = {**variables, "SCENARIO_REPORT": str(report)}
        output = run(*command, check=False, env=variables, cwd=folder).stdout
        reported = {r["name"]: r["error"] for r in map(json.loads, report.read_text().splitlines())}
    print(output[-20000:])
    return {name: reported.get(name, f"The process died:\n{output[-3000:]}") for name in names}
