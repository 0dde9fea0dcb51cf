"""One config from start to end: fetch, build, audit, test, and only then publish."""

from __future__ import annotations

import argparse
import time
from pathlib import Path

from .. import ROOT
from ..artifacts import channel, recipe_files, requirements
from ..artifacts.environments import Installer
from ..artifacts.packages import Package
from ..audit import checks as audit
from ..audit import pip_wheel as wheel_audit
from ..bootstrap import conda_settings
from ..bootstrap.configs import Config
from ..bootstrap.errors import FeedstockError
from ..bootstrap.install_target import Target
from ..bootstrap.origins import Origin
from ..bootstrap.process import Log, exclusive, remove
from . import gpu_builds, install, numbering, report, wheel
from .builder import Builder
from .package_tests import Tester, duration, not_tested

ROOM_TO_BUILD = 4 << 30


def run(
    configs: list[Config], origin: Origin, options: argparse.Namespace, into: Target | None = None
) -> int:
    target = (options.output_dir or ROOT / "build_artifacts").resolve()
    if into:
        _require_flavour(into, configs[0], target)
    channel.prepare(target)
    channels = [target, *([into.channel] if into else [])]
    work = conda_settings.cache() / ("debug" if options.debug else "work")
    with exclusive(conda_settings.cache() / "build.lock", "building"):
        for config in configs:
            remove(work)
            work.mkdir()
            channel.require_space(work, ROOM_TO_BUILD)
            builder = Builder(options.builder, config, origin, work)
            numbering.number_copy(builder.recipe, origin, [c / config.platform for c in channels])
            if options.debug:
                return builder.debug(options.output_id)
            try:
                _build(builder, target, options, into)
            finally:
                remove(work)
    return 0


def _require_flavour(into: Target, config: Config, target: Path) -> None:
    if target.is_relative_to(into.prefix):
        raise FeedstockError(f"The channel {target} would lie in the environment. Move one.")
    if into.flavour == "tf" and into.package not in recipe_files.render(config):
        raise FeedstockError(
            f"TensorFlow is not built for Python {config.python}. Choose an older one with "
            "--python, or use --flavour torch."
        )


def _build(
    builder: Builder, target: Path, options: argparse.Namespace, into: Target | None
) -> None:
    config, origin, work = builder.config, builder.origin, builder.work
    log = Log(target / "logs" / f"{config.name}-{time.strftime('%Y%m%d-%H%M%S')}.log")
    testing = not options.no_test
    log.progress.total = 4 + options.wheels + testing + (1 + testing if into else 0)
    log.note(f"Building {config}. Full log: {log.path}")
    if testing and (minutes := duration(config, only_one=bool(into))):
        log.note(f"The tests take about {minutes} minutes on two cores. --no-test skips them.")

    wheels = _fetch(config, origin, log)
    log.step(f"Running {options.builder}")
    archives = builder.build(options.compression, log)
    log.step("Auditing")
    packages = [Package.unpack(archive, work / "unpacked") for archive in archives]
    _audit(packages, wheels, builder, log)
    for_pip = _make_wheel(packages, wheels["ray"], builder, log) if options.wheels else None

    if testing:
        log.step("Testing")
        # On a Jetson, the solver would take a CUDA build for servers.
        installer = Installer(config, builder.channel, log, cuda=not gpu_builds.this_jetson())
        tester = Tester(installer, packages, work)
        outcomes = tester.test_flavour(into.package) if into else tester.test_all()
    else:
        outcomes = {package.name: not_tested("--no-test") for package in packages}
    summary = report.summary(packages, outcomes, config)
    log.write(summary)
    if failed := [name for name, outcome in outcomes.items() if outcome.failed]:
        print(f"\n{summary}\n")
        raise FeedstockError(
            f"The test of {', '.join(failed)} failed, so the channel is unchanged. "
            "--no-test adds the packages regardless."
        )
    log.step(f"Adding {len(archives)} packages to {target}")
    channel.publish(archives, target, config.platform)
    for_pip = for_pip and wheel.publish(for_pip, target)
    if into:
        log.step(f"Installing {into.package} in {into.prefix}")
        if no_gpu := install.install(into, packages, config, log):
            log.note(f"  warning: this environment trains on the CPU, because {no_gpu}.")
        if testing:
            log.step("Checking the new environment with rllib-doctor")
            install.check(into, log)
    print(f"\n{summary}\n")
    exact = origin.kind != "pinned"
    print(
        install.instructions(into)
        if into
        else report.install_lines(packages, target, config, exact)
    )
    if for_pip:
        print(report.wheel_lines(for_pip, packages))


def _fetch(config: Config, origin: Origin, log: Log) -> dict[str, Path]:
    """The recipe would fetch them itself; here a failure comes sooner."""
    pinned = recipe_files.pinned_wheels(config)
    wanted = [one for one in pinned if one.project != "ray" or origin.kind == "pinned"]
    log.step(f"Fetching {', '.join(f'{w.project} {w.version}' for w in wanted) or 'nothing'}")
    with log.progress.ticking():
        return {one.project: one.fetch(conda_settings.cache(), one.pin()) for one in wanted}


def _audit(packages: list[Package], wheels: dict[str, Path], builder: Builder, log: Log) -> None:
    config, origin = builder.config, builder.origin
    if origin.kind == "wheel":
        wheels["ray"] = Path(origin.variables["RAY_WHEEL"])
    elif origin.kind == "source":
        wheels["ray"] = next((conda_settings.cache() / "compiled").glob("ray-*.whl"))
    with log.progress.ticking():
        findings = audit.audit(packages, wheels, config.platform, build_paths=[builder.work, ROOT])
    for note in findings.notes:
        log.note(f"  {note}")
    _refuse_any(findings.problems, log)
    depends = {package.name: package.depends for package in packages}
    for difference in requirements.differences("ray", wheels["ray"], depends, config):
        if not difference.reason:
            log.note(f"  warning: to match the wheel, in meta.yaml's {difference}")


def _make_wheel(packages: list[Package], upstream: Path, builder: Builder, log: Log) -> Path:
    log.step("Making and auditing the wheel")
    with log.progress.ticking():
        made = wheel.make(packages, upstream, builder.work)
        problems = wheel_audit.problems(made, upstream, packages, builder.config.platform)
    _refuse_any(problems, log)
    return made


def _refuse_any(problems: list[str], log: Log) -> None:
    if problems:
        log.write("\n".join(problems))
        shown = "\n  ".join(problems[:20])
        raise FeedstockError(f"The audit refused the build:\n  {shown}\nLog: {log.path}")
