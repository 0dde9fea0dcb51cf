"""The options of `test --env`, and its steps."""

from __future__ import annotations

import argparse
import json
import os
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

from .. import RECIPE, ROOT
from ..bootstrap import conda_settings, toolchain
from ..bootstrap.errors import FeedstockError
from ..bootstrap.once import made_once
from ..bootstrap.process import Command, Log
from ..build import emulation
from . import checks, report
from .environment import Contents, Environment
from .report import Result

# All are pure Python, so one folder serves every Python and every platform.
TEST_TOOLS = ("pytest==9.1.1", "pytest-timeout==2.4.0", "hypothesis==6.150.2")
# pytest's exit statuses.
PASSED, BAD_OPTION, NOTHING_CHOSEN = 0, 4, 5


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("with --env").add_argument
    add("--report", type=Path, metavar="FILE.md", help="write the page of results here too")
    add("--tools", type=Path, metavar="DIR", help="a folder that holds pytest; nothing is fetched")


def _fetched_tools() -> Path:
    def install(folder: Path) -> None:
        python = toolchain.environment("pip", ["python=3.11", "pip"]) / "bin" / "python"
        log = Log(conda_settings.cache() / "logs" / "test-tools.log")
        log.step(f"Installing pytest, once, in {folder}")
        command: Command = [python, "-m", "pip", "install", "--ignore-installed"]
        log.run("Installing pytest", [*command, "--target", folder, *TEST_TOOLS])

    name = "_".join(tool.replace("==", "-") for tool in TEST_TOOLS)
    return made_once(conda_settings.cache() / "test-tools" / name, install)


def _given_tools(given: Path) -> Path:
    folder = given.expanduser().resolve()
    if not all((folder / name).exists() for name in ("pytest", "pytest_timeout.py", "hypothesis")):
        raise FeedstockError(
            f"{folder} lacks the tools of the tests. Fill it with "
            f"`pip install --target FOLDER {' '.join(TEST_TOOLS)}`, or leave --tools out."
        )
    return folder


def _pytest(
    environment: Environment, contents: Contents, tools: Path, files: list[str], options: list[str]
) -> list[Result]:
    choice = argparse.ArgumentParser(add_help=False)
    choice.add_argument("-k")
    users, others = choice.parse_known_args(options)
    paths = [checks.TESTS / file for file in files]
    # Ray's workers import the tests' modules too.
    folders = [tools, RECIPE / "tests", ROOT / "tests" / "kit", *{path.parent for path in paths}]
    variables = {"PYTHONPATH": os.pathsep.join(map(str, folders))}
    variables["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"  # The environment may have some.
    if contents.flavour_is_open:
        variables["RLLIB_FRAMEWORK"] = contents.flavour
    if environment.emulated:
        # Or each cluster would spend a minute on starting workers that no test uses.
        variables["RAY_prestart_worker_first_driver"] = "0"
    with tempfile.TemporaryDirectory() as scratch:
        noted = Path(scratch, "results.jsonl")
        noted.touch()
        command: Command = ["-m", "pytest", "-p", "pytest_timeout", "-p", "noting_results"]
        command += [*paths, "-k", checks.expression(files, users.k), f"--basetemp={scratch}/tmp"]
        command += ["--no-header", "--disable-warnings", "--continue-on-collection-errors"]
        command += ["--timeout=7200"] if environment.emulated else []
        variables["RESULTS_FILE"] = str(noted)
        status = environment.run([*command, *others], variables, Path(scratch)).returncode
        notes = [Result(**json.loads(line)) for line in noted.read_text().splitlines()]
    if status == BAD_OPTION and options and not notes:
        raise FeedstockError("pytest refused an option, as it says above. Correct it.")
    return _results(notes, status, files[0])


def _results(notes: list[Result], status: int, first_file: str) -> list[Result]:
    """The last note on a test is what became of it, unless pytest ended during that test."""
    ending = f"The process ended here, with the exit status {status}."
    results = [
        replace(note, outcome="failed", reason=ending) if note.outcome == "started" else note
        for note in {(note.file, note.name): note for note in notes}.values()
    ]
    if status not in (PASSED, NOTHING_CHOSEN) and all(r.outcome != "failed" for r in results):
        results.append(Result(first_file, "pytest", "failed", ending))
    return results


def run(options: argparse.Namespace) -> int:
    environment = Environment.at(options.env)
    if environment.emulated:
        toolchain.enter(["-m", "feedstock", *sys.argv[1:]])
        if obstacle := emulation.obstacle():
            raise FeedstockError(f"{environment.prefix} is for ARM, and {obstacle}.")
    with tempfile.TemporaryDirectory() as scratch:
        contents = environment.contents(Path(scratch))
    if options.report:  # Now, so that a path that cannot be written costs no tests.
        options.report.expanduser().open("a").close()
    tools = _given_tools(options.tools) if options.tools else _fetched_tools()

    kinds = {contents.flavour}
    if not contents.lacks_for_export:
        kinds.add(f"{contents.flavour}_export")
    print(f"Testing {contents.build}, with the flavour {contents.flavour}.")
    started, results = time.monotonic(), []
    for files in checks.processes(checks.files_for(kinds)):
        results += _pytest(environment, contents, tools, files, options.others)

    page = report.page(environment, contents, results, options.others, time.monotonic() - started)
    print(f"\n{page}")
    if options.report:
        options.report.expanduser().write_text(page, encoding="utf-8")
    if not results:
        raise FeedstockError("No test was chosen. Widen -k, or leave it out.")
    return int(any(result.outcome == "failed" for result in results))
