"""bump on Ray's real releases. There is no newer one to follow, so it follows them backwards."""

import re

import pytest
from support import (
    copy_of_the_project,
    snapshot,
)

from feedstock import bump, configs, recipe_files, releases, rerender, used_names
from feedstock.errors import FeedstockError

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
    stops = {}
    for version in STEPS:
        stops[version] = follow(version, project)
        assert recipe_files.variable("release", project / "recipe") == version
        print(
            "STEP", version, *stops[version], (project / bump.REPORT).read_text()[:1500], sep="\n"
        )
    print(f"{sum(map(bool, stops.values()))} of {len(STEPS)} steps need a person.")
