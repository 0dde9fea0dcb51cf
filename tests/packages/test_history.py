"""bump on Ray's real releases. There is no newer one to follow, so it follows them backwards."""

import re
import sys
from pathlib import Path

import pytest
from support import (
    HOST,
    ISOLATED,
    build_locally,
    copy_of_the_project,
    run,
    snapshot,
    user_variables,
)

from feedstock.artifacts import recipe_files, releases
from feedstock.artifacts.environments import Installer
from feedstock.bootstrap import configs
from feedstock.bootstrap.errors import FeedstockError
from feedstock.series import bump, used_names
from feedstock.upkeep import rerender

pytestmark = pytest.mark.slow

STEPS = ("2.60.1", "2.59.0", "2.58.2", "2.57.1", "2.56.1", "2.55.1", "2.54.1")
CONFLICT = re.compile(r"(?ms)^<{7} .*?^={7}\n(.*?)^>{7} .*?\n")


@pytest.fixture
def project(tmp_path):
    return copy_of_the_project(tmp_path / "a clone")


def follow(version, project):
    """Takes our side of each conflict, as the least that a person could do. Returns the stops."""
    workspace, before, stops = project / "patch-workspace", snapshot(project / "recipe"), []
    step = bump.bump
    while True:
        try:
            step(version, project, workspace)
            return stops
        except FeedstockError as error:
            stops.append(str(error))
        assert snapshot(project / "recipe") == before
        assert stops.count(stops[-1]) == 1, stops[-1]
        for name in re.findall(rf"(?m)^  {re.escape(str(workspace))}/(.+)$", stops[-1]):
            (workspace / name).write_text(CONFLICT.sub(r"\1", (workspace / name).read_text()))
        step = bump.resume


def test_seven_steps(project, monkeypatch):
    config = configs.find(*releases.REFERENCE)
    monkeypatch.setattr(bump, "_fetch", lambda version: {config: releases.reference_wheel(version)})
    monkeypatch.setattr(bump, "_differences", lambda *_: {})
    monkeypatch.setattr(rerender, "generate", lambda _: None)
    lacking, find = [], used_names.gone

    def once(*arguments):
        """Only a person could mend our modules, so the second try passes."""
        lacking[:] = [] if lacking else find(*arguments)
        return lacking

    monkeypatch.setattr(used_names, "gone", once)
    stops, reports = {}, {}
    for version in STEPS:
        stops[version] = "\n".join(follow(version, project))
        reports[version] = (project / bump.REPORT).read_text()
        assert recipe_files.variable("release", project / "recipe") == version
        print(f"\nTo {version}:", stops[version] or "no stop")
    print(f"{sum(map(bool, stops.values()))} of {len(STEPS)} steps need a person.")

    assert not stops["2.58.2"]
    # Upstream changed a function that we patch, with no conflict.
    assert "-        enable_token_auth_by_default()" in reports["2.58.2"]
    assert "'Run Ray Train on the Apple GPU' conflicts" in stops["2.57.1"]
    assert "resolved\n\n- Run Ray Train on the Apple GPU" in reports["2.57.1"]
    assert re.search(r"apple_gpu.py: \S+AppleGPUAcceleratorManager", stops["2.57.1"])
    assert "left out\n\n- Start no cluster" in reports["2.56.1"]
    # Our exporter has an `embed` of its own, and that Ray lost one is no reason to stop.
    assert not stops["2.54.1"]


def test_bump_build_and_train(project, workshop, tmp_path):
    recipe, version = project / "recipe", STEPS[0]
    recipe_files.set_variable("build_number", "3", recipe)
    command = [sys.executable, "-m", "feedstock", "bump", version]
    while (step := run(*command, cwd=project, check=False)).returncode:
        print(step.stdout)
        files = re.findall(r"(?m)^  (/.+)$", step.stdout)
        gone = re.findall(r"(?m)^  recipe/src/ray-core/(\S+): (\w+)$", step.stdout)
        assert files or gone, step.stdout
        for file in map(Path, files):
            file.write_text(CONFLICT.sub(r"\1", file.read_text()))
        # A setting and a variable, which our modules name only in strings.
        for file, name in ((project / "patch-workspace" / file, name) for file, name in gone):
            assert f'"{name}"' in file.read_text()
            file.write_text(file.read_text().replace(f'"{name}"', '"unknown to this Ray"'))
        command[5:] = ["--continue"]
    assert recipe_files.variable("build_number", recipe) == "0"

    channel, prefix = tmp_path / "channel", tmp_path / "env"
    assert "warning" not in build_locally("--no-test", "--output-dir", channel, root=project).stdout
    Installer(HOST, channel, workshop.log).create(prefix, ["ray-rllib-torch", "pytest"])
    built = run(prefix / "bin/python", "-c", "import ray; print(ray.__version__, ray.__commit__)")
    assert built.stdout.split() == [version, recipe_files.variable("commit", recipe)]
    train = [prefix / "bin/python", "-m", "pytest", recipe / "tests/test_flavour.py"]
    run(*ISOLATED, *train, env=user_variables())
