"""One config from start to end: fetch, build, audit, test, and only then publish."""

from __future__ import annotations

import argparse
import shutil
import time
from pathlib import Path

from . import ROOT, audit, channel, recipe_files, report, requirements, toolchain
from .builder import Builder
from .configs import Config
from .environments import Installer
from .errors import FeedstockError
from .origins import Origin
from .package_tests import Tester, not_tested
from .packages import Package
from .process import Log, exclusive

ROOM_TO_BUILD = 4 << 30


def run(configs: list[Config], origin: Origin, options: argparse.Namespace) -> int:
    target = (options.output_dir or ROOT / "build_artifacts").resolve()
    channel.prepare(target)
    work = toolchain.cache() / ("debug" if options.debug else "work")
    with exclusive(toolchain.cache() / "build.lock", "building"):
        for config in configs:
            shutil.rmtree(work, ignore_errors=True)
            work.mkdir()
            channel.require_space(work, ROOM_TO_BUILD)
            builder = Builder(options.builder, config, origin, work)
            if options.debug:
                return builder.debug(options.output_id)
            try:
                _build(builder, target, options)
            finally:
                shutil.rmtree(work, ignore_errors=True)
    return 0


def _build(builder: Builder, target: Path, options: argparse.Namespace) -> None:
    config, origin, work = builder.config, builder.origin, builder.work
    log = Log(target / "logs" / f"{config.name}-{time.strftime('%Y%m%d-%H%M%S')}.log")
    log.step(f"Building {config}. Full log: {log.path}")

    # The recipe would fetch them itself; here a failure comes sooner.
    wheels = {}
    for wheel in recipe_files.pinned_wheels(config):
        if wheel.project != "ray" or origin.kind == "pinned":
            log.step(f"Fetching {wheel}")
            wheels[wheel.project] = wheel.fetch(toolchain.cache(), wheel.pin())

    log.step(f"Running {options.builder}")
    archives = builder.build(options.compression, log)
    if origin.kind == "wheel":
        wheels["ray"] = Path(origin.variables["RAY_WHEEL"])
    elif origin.kind == "source":
        wheels["ray"] = next((toolchain.cache() / "compiled").glob("ray-*.whl"))

    log.step("Auditing")
    packages = [Package.unpack(archive, work / "unpacked") for archive in archives]
    findings = audit.audit(packages, wheels, config.platform, build_paths=[work, ROOT])
    for note in findings.notes:
        log.step(f"  {note}")
    if findings.problems:
        log.write("\n".join(findings.problems))
        shown = "\n  ".join(findings.problems[:20])
        raise FeedstockError(f"The audit refused the build:\n  {shown}\nLog: {log.path}")
    depends = {package.name: package.depends for package in packages}
    for difference in requirements.differences("ray", wheels["ray"], depends, config):
        if not difference.reason:
            log.step(f"  warning: to match the wheel, in meta.yaml's {difference}")

    if options.no_test:
        outcomes = {package.name: not_tested("--no-test") for package in packages}
    else:
        outcomes = Tester(Installer(config, builder.channel, log), packages, work).test_all()
    failed = [name for name, outcome in outcomes.items() if outcome.failed]
    if not failed:
        log.step(f"Adding {len(archives)} packages to {target}")
        channel.publish(archives, target, config.platform)
    summary = report.summary(packages, outcomes, config)
    log.write(summary)
    print(f"\n{summary}\n")
    if failed:
        raise FeedstockError(
            f"The test of {', '.join(failed)} failed, so the channel is unchanged. "
            "--no-test adds the packages regardless."
        )
    print(report.install_lines(packages, target, config, exact=origin.kind != "pinned"))
