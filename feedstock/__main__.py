"""python -m feedstock: the maintainer's commands."""

from __future__ import annotations

import argparse
import os
import sys
from pathlib import Path

from . import RECIPE, ROOT, channel_audit, solves, toolchain
from .bundle import cli as bundle
from .errors import exit_with


def parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m feedstock")
    command = parser.add_subparsers(dest="command", required=True).add_parser
    test = command("test", help="build, install and test; other options go to pytest")
    test.add_argument("--quick", action="store_true", help="only the tests that build nothing")
    test.add_argument("--slow", action="store_true", help="add the tests that CI leaves out")
    command("lint", help="run conda-smithy lint, ruff, mypy, shellcheck and actionlint")
    command("lock", help="pin the toolchain's packages by hash")
    command("renumber", help="after a change to recipe/, give the packages new names")
    command("rerender", help="regenerate the CI files with conda-smithy")
    channel_audit.add_arguments(command("audit", help="audit a channel before it is uploaded"))
    solves.add_arguments(command("solve", help="try each flavour against today's conda-forge"))
    bundle.add_arguments(command("bundle", help="make one file that installs with no network"))
    bump = command("bump", help="move the recipe to another Ray release")
    bump.add_argument("version", help="such as 2.60.1, or latest")
    patches = command("patches", help="edit Ray's patch series with git")
    patches.add_argument("action", choices=("edit", "save"))
    patches.add_argument("--ray", metavar="VERSION", help="with edit: rebase onto this release")
    patches.add_argument("--dir", type=Path, default=ROOT / "patch-workspace")
    bench = command("bench", help="measure the linux-64 packages beside stock Ray")
    bench.add_argument("measures", nargs="*", metavar="MEASURE", help="default: all of them")
    bench.add_argument("--runs", type=int, help="per contender (default: 1 to 3, by measure)")
    bench.add_argument("--json", type=Path, metavar="FILE", help="write the figures here too")
    bench.add_argument(
        "--chart",
        type=Path,
        default=ROOT / "docs" / "env-runners.svg",
        metavar="FILE",
        help="where env-runners draws its chart (default: docs/env-runners.svg)",
    )
    return parser


def run() -> int:
    options, others = parser().parse_known_args()
    if options.command == "bundle" and not any(word.startswith("-") for word in others):
        options.specs = [*options.specs, *others]  # argparse leaves those that follow an option.
        return bundle.run(options)
    if others and options.command != "test":
        parser().error(f"unrecognized arguments: {' '.join(others)}")
    if options.command == "lock":  # It must work while a lock cannot be installed.
        toolchain.lock()
        return 0
    toolchain.enter(["-m", "feedstock", *sys.argv[1:]])

    if options.command == "test":
        marker = "quick" if options.quick else "" if options.slow else "not slow"
        # Two at a time, each taking the next test when it is free.
        workers = [] if options.quick else ["-n2", "--dist=loadgroup", "--no-loadscope-reorder"]
        command = [sys.executable, "-m", "pytest", "-m", marker, *workers, *others]
        os.chdir(ROOT)
        os.execv(command[0], command)

    from . import bench, bump, lint, numbering, patch_workspace, rerender

    if options.command == "lint":
        return lint.run()
    if options.command == "audit":
        return channel_audit.run(options)
    if options.command == "solve":
        return solves.run(options)
    if options.command == "bench":
        return bench.run(options.measures, options.runs, options.json, options.chart)
    if options.command == "rerender":
        changed = rerender.rerender(ROOT)
        print("\n".join(f"Changed {path}" for path in changed) or "Nothing changed.")
    elif options.command == "renumber":
        print("Renumbered meta.yaml." if numbering.renumber(RECIPE) else "Nothing changed.")
    elif options.command == "bump":
        bump.bump(options.version, ROOT)
    elif options.action == "edit":
        patch_workspace.edit(options.dir.expanduser().resolve(), options.ray)
    else:
        patch_workspace.save(options.dir.expanduser().resolve())
    return 0


if __name__ == "__main__":
    exit_with(run)
