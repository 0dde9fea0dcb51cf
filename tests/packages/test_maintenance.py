"""rerender, bump and the patch workspace, each in a scratch copy of the project."""

import sys

import pytest
from support import (
    SITE_PACKAGES,
    assert_refused,
    copy_of_the_project,
    run,
    snapshot,
)


@pytest.fixture
def project(tmp_path):
    return copy_of_the_project(tmp_path / "a clone")


def feedstock(project, *arguments, **options):
    return run(sys.executable, "-m", "feedstock", *arguments, cwd=project, **options)


def git(workspace, *arguments):
    return run("git", "-C", workspace, "-c", "user.name=test", "-c", "user.email=", *arguments)


def test_rerendering_changes_nothing(project):
    assert "Nothing changed." in feedstock(project, "rerender").stdout


@pytest.mark.parametrize(
    ("version", "why"), [("9.99.0", "has no wheel of ray 9.99.0"), ("new", "not a version")]
)
def test_a_failed_bump_changes_nothing(project, version, why):
    before = snapshot(project)
    assert_refused(feedstock(project, "bump", version, check=False), why)
    assert snapshot(project) == before


def test_patches_round_trip_through_git_as_they_ship(project, torch_env):
    recipe, workspace = project / "recipe", project / "patch-workspace"
    before = snapshot(recipe)
    feedstock(project, "patches", "edit")
    feedstock(project, "patches", "save")
    assert snapshot(recipe) == before

    with (workspace / "ray/actor.py").open("a") as file:
        file.write("# An edit.\n")
    assert_refused(feedstock(project, "patches", "save", check=False), "Commit your changes")
    git(workspace, "commit", "--all", "--amend", "--no-edit")
    feedstock(project, "patches", "save")
    (changed,) = (path for path, text in snapshot(recipe).items() if text != before[path])
    assert "+# An edit.\n" in changed.read_text()

    git(workspace, "switch", "shipped")
    installed = torch_env / SITE_PACKAGES
    for file in (*installed.glob("ray/**/*.py"), *installed.glob("rllib_doctor/*.py")):
        assert (workspace / file.relative_to(installed)).read_bytes() == file.read_bytes(), file
