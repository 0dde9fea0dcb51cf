"""python3 -m feedstock: the maintainer's commands.

Each imports its module itself, because only the toolchain's Python has what most of them need.
"""

from __future__ import annotations

import argparse
import os
import sys
from collections.abc import Callable
from pathlib import Path

from recipe.repackage.platforms import PLATFORMS

from . import RECIPE, ROOT
from .audit import cli as audit_cli
from .bootstrap import toolchain
from .bootstrap.configs import host_platform
from .bootstrap.errors import FeedstockError, exit_with
from .bundle import cli as bundle
from .checkup import cli as checkup
from .upkeep import solves

Options = argparse.Namespace
WORKSPACE = ROOT / "patch-workspace"


def _require_packages_for_this_host() -> None:
    if host_platform() not in PLATFORMS:
        raise FeedstockError(
            f"This runs our packages, and there are none for {host_platform()}. "
            f"Use a machine of one of these kinds: {', '.join(PLATFORMS)}."
        )


def _test(options: Options) -> int:
    _require_packages_for_this_host()
    if options.env:
        return checkup.run(options)
    if options.report or options.tools:
        raise FeedstockError("--report and --tools are for an installed environment. Add --env.")
    toolchain.enter(["-m", "feedstock", *sys.argv[1:]])
    from .upkeep import testing

    testing.run(options)


def _lint(_: Options) -> int:
    from .upkeep import lint

    return lint.run()


def _renumber(_: Options) -> None:
    from .build import numbering

    print("Renumbered meta.yaml." if numbering.renumber(RECIPE) else "Nothing changed.")


def _rerender(_: Options) -> None:
    from .upkeep import rerender

    print("\n".join(f"Changed {path}" for path in rerender.rerender(ROOT)) or "Nothing changed.")


def _bump(options: Options) -> None:
    from .series import bump

    step = bump.abort if options.abort else bump.resume if options.resume else bump.bump
    step(options.version, ROOT, options.dir.expanduser().resolve())


def _patches(options: Options) -> None:
    if options.action == "test":
        _require_packages_for_this_host()
        script, workspace = ROOT / "tests/kit/try_workspace.py", options.dir.expanduser().resolve()
        variables = {**os.environ, "PYTHONPATH": str(ROOT)}
        os.execve(sys.executable, [sys.executable, script, workspace, *options.others], variables)

    from .series import bump, patch_pages, patch_workspace

    workspace = options.dir.expanduser().resolve()
    if options.action == "edit":
        patch_workspace.edit(workspace, options.ray)
    elif options.action == "save" and patch_workspace.target_of(workspace):
        bump.finish(ROOT, workspace)
    else:
        if options.action == "save":
            patch_workspace.save(workspace)
        patch_pages.write(ROOT)


def _compare(options: Options) -> int:
    _require_packages_for_this_host()
    from . import compare

    return compare.run(options.names, options.all)


def _bench(options: Options) -> int:
    _require_packages_for_this_host()
    from . import bench

    return bench.run(options.measures, options.runs, options.json, options.chart)


def parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python3 -m feedstock")
    commands = parser.add_subparsers(dest="command", required=True)

    def command(
        name: str, run: Callable[[Options], int | None], help: str, in_toolchain: bool = True
    ) -> argparse.ArgumentParser:
        added = commands.add_parser(name, help=help)
        added.set_defaults(run=run, in_toolchain=in_toolchain)
        return added

    test = command("test", _test, "test in under ten minutes; other options go to pytest", False)
    form = test.add_mutually_exclusive_group().add_argument
    form("--quick", action="store_true", help="only the tests that build nothing")
    form("--all", action="store_true", help="all that CI runs, in under an hour")
    form("--slow", action="store_true", help="also the tests that CI leaves out, which take hours")
    form("--env", type=Path, metavar="PREFIX", help="test this installed environment instead")
    checkup.add_arguments(test)
    command("lint", _lint, "run conda-smithy lint, ruff, mypy, shellcheck and actionlint")
    # It must work while a lock cannot be installed.
    command("lock", lambda _: toolchain.lock(), "pin the toolchain's packages by hash", False)
    command("renumber", _renumber, "after a change to recipe/, give the packages new names")
    command("rerender", _rerender, "regenerate the CI files with conda-smithy")
    audit = command("audit", audit_cli.run, "audit a channel before it is uploaded")
    audit_cli.add_arguments(audit)
    solves.add_arguments(command("solve", solves.run, "try each flavour on today's conda-forge"))
    bundle.add_arguments(
        command("bundle", bundle.run, "make one file that installs with no network", False)
    )

    bump = command("bump", _bump, "move the recipe to another Ray release")
    bump.add_argument("version", nargs="?", help="such as 2.60.1, or latest")
    stopped = bump.add_mutually_exclusive_group().add_argument
    stopped("--continue", dest="resume", action="store_true", help="go on after a conflict")
    stopped("--abort", action="store_true", help="give up after a conflict, and leave nothing")
    patches = command("patches", _patches, "edit Ray's patch series with git")
    patches.add_argument("action", choices=("edit", "test", "save", "docs"))
    patches.add_argument("--ray", metavar="VERSION", help="with edit: rebase onto this release")
    for uses_git in (bump, patches):
        uses_git.add_argument("--dir", type=Path, default=WORKSPACE, help="the workspace")

    compare = command("compare", _compare, "run the same programs on our packages and stock Ray")
    compare.add_argument("names", nargs="*", metavar="NAME", help="default: the quick ones")
    compare.add_argument("--all", action="store_true", help="every program, and Ray's examples")

    bench = command("bench", _bench, "measure the Linux packages beside stock Ray")
    bench.add_argument("measures", nargs="*", metavar="MEASURE", help="default: all of them")
    bench.add_argument("--runs", type=int, help="per contender (default: by measure)")
    bench.add_argument("--json", type=Path, metavar="FILE", help="write the figures here too")
    bench.add_argument(
        "--chart",
        type=Path,
        default=ROOT / "docs" / "env-runners.svg",
        metavar="FILE",
        help="where env-runners draws its chart; the others go beside it (default: in docs/)",
    )
    return parser


def run() -> int:
    options, others = parser().parse_known_args()
    options.others = others
    if options.command == "bundle" and not any(word.startswith("-") for word in others):
        options.specs = [*options.specs, *others]  # argparse leaves those that follow an option.
    elif others and "test" not in (options.command, getattr(options, "action", None)):
        parser().error(f"unrecognized arguments: {' '.join(others)}")
    if options.in_toolchain:
        toolchain.enter(["-m", "feedstock", *sys.argv[1:]])
    return options.run(options) or 0


if __name__ == "__main__":
    exit_with(run)
