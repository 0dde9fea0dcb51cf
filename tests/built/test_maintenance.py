"""rerender, bump and the patch workspace, each in a scratch copy of the project."""

import sys

import pytest
from support import (
    ISOLATED,
    LINUX,
    SITE_PACKAGES,
    assert_refused,
    build_locally,
    copy_of_the_project,
    run,
    snapshot,
    user_variables,
)

from feedstock import bump, recipe_files, releases
from feedstock.environments import Installer
from feedstock.errors import FeedstockError
from recipe.repackage import patching

OLDER = "2.60.1"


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


def test_the_series_applies_to_the_previous_release(project, tmp_path, capsys):
    releases.unpack_python_files(releases.reference_wheel(OLDER), tmp_path / "ray")
    bump.try_patches(tmp_path / "ray", project / "recipe", OLDER)
    patches = list(project.glob("recipe/patches/ray/*"))
    assert capsys.readouterr().out.count("applies  ") == len(patches) > 10


def test_taken_and_conflicting_patches_are_told_apart(project, tmp_path, capsys):
    tree = tmp_path / "ray"
    releases.unpack_python_files(releases.reference_wheel(OLDER), tree)
    (taken,) = project.glob("recipe/patches/ray/*-optimizer-state-*")
    patching.apply_series(tree, [taken])
    (tree / "ray/dashboard/modules/usage_stats/usage_stats_head.py").write_text("rewritten\n")
    with pytest.raises(FeedstockError, match="1 of the patches conflict"):
        bump.try_patches(tree, project / "recipe", OLDER)
    printed = capsys.readouterr().out
    assert f"taken upstream  {taken.name}" in printed
    assert "CONFLICTS       0008-send-nothing" in printed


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


@pytest.mark.slow
def test_rebase_bump_build_and_train(project, workshop, tmp_path):
    feedstock(project, "patches", "edit", "--ray", OLDER)
    feedstock(project, "patches", "save")
    recipe = project / "recipe"
    recipe_files.set_variable("build_number", "3", recipe)
    print(feedstock(project, "bump", OLDER).stdout)
    assert recipe_files.variable("build_number", recipe) == "0"

    channel, prefix = tmp_path / "channel", tmp_path / "env"
    assert "warning" not in build_locally("--no-test", "--output-dir", channel, root=project).stdout
    Installer(LINUX, channel, workshop.log).create(prefix, ["ray-rllib-torch", "pytest"])
    version = run(prefix / "bin/python", "-c", "import ray; print(ray.__version__, ray.__commit__)")
    assert version.stdout.split() == [OLDER, recipe_files.variable("commit", recipe)]
    train = [prefix / "bin/python", "-m", "pytest", recipe / "tests/test_flavour.py"]
    run(*ISOLATED, *train, env=user_variables())
