"""`patches save` loses nothing, whatever became of `patches edit`."""

import pytest
import tiny_ray
from support import run, snapshot

from feedstock.bootstrap.errors import FeedstockError
from feedstock.series import patch_workspace
from recipe.repackage import patching


@pytest.fixture
def patches(tmp_path, monkeypatch):
    return tiny_ray.recipe(tmp_path, monkeypatch) / "patches"


@pytest.fixture
def workspace(patches, tmp_path):
    patch_workspace.edit(tmp_path / "workspace", None, patches)
    return tmp_path / "workspace"


def git(workspace, *arguments):
    return run("git", "-C", workspace, "-c", "user.name=t", "-c", "user.email=", *arguments).stdout


def assert_not_saved(workspace, patches, why):
    before = snapshot(patches.parent)
    with pytest.raises(FeedstockError, match=why):
        patch_workspace.save(workspace, patches)
    assert snapshot(patches.parent) == before


def test_the_workspace_holds_all_that_ships(workspace):
    assert all((workspace / n).exists() for n in ("ray/ours.py", "doctor/cli.py", "ray/_raylet.so"))
    assert git(workspace, "show", "shipped:ray/tune/a.py").startswith("from ray._distro.lazy")


def test_our_files_go_back_to_their_outputs_and_never_into_a_patch(workspace, patches):
    before = snapshot(patches)
    for name in ("ray/ours.py", "ray/new.py", "doctor/new.py"):
        (workspace / name).write_text("edited")
    git(workspace, "add", "--all")
    git(workspace, "commit", "--amend", "--no-edit")
    patch_workspace.save(workspace, patches)
    assert snapshot(patches) == before
    for name in ("ray-core/ray/ours.py", "ray-core/ray/new.py", "ray-rllib/doctor/new.py"):
        assert (patches.with_name("src") / name).read_text() == "edited"


def test_a_dropped_commit_drops_its_patch(workspace, patches):
    git(workspace, "reset", "--hard", "HEAD^")
    patch_workspace.save(workspace, patches)
    assert [p.stem for p in patching.series("ray", patches)] == ["set-a", "set-b"]


def test_an_interrupted_edit_leaves_nothing_to_save(patches, tmp_path, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(patching, "apply_series", interrupt)
    with pytest.raises(KeyboardInterrupt):
        patch_workspace.edit(tmp_path / "workspace", None, patches)
    assert_not_saved(tmp_path / "workspace", patches, "no workspace")


def test_a_change_to_the_recipe_since_is_not_overwritten(workspace, patches):
    (patches.with_name("src") / "ray-core/ray/ours.py").write_text("pulled since")
    assert_not_saved(workspace, patches, "older than a change")


@pytest.mark.parametrize("place", [["--detach", "upstream"], ["shipped"]])
def test_another_place_than_the_series_is_refused(workspace, patches, place):
    git(workspace, "switch", *place)
    assert_not_saved(workspace, patches, "git rebase upstream patches")


def test_git_am_takes_a_patch_and_save_gives_it_back(workspace, patches):
    before = snapshot(patches)
    git(workspace, "reset", "--hard", "HEAD^")
    git(workspace, "am", patches / "ray/speed/set-c.patch")
    patch_workspace.save(workspace, patches)
    moved = patches / "ray/other/set-c.patch"  # The mail does not say its topic.
    assert moved.read_bytes() == before[patches / "ray/speed/set-c.patch"]
