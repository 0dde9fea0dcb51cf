"""bump on a tiny Ray. tests/packages/test_history.py has the real one."""

import pytest
import tiny_ray
from support import snapshot
from tiny_ray import CONFIG, FILE

from feedstock.artifacts import recipe_files, releases
from feedstock.bootstrap import configs
from feedstock.bootstrap.errors import FeedstockError
from feedstock.series import bump
from feedstock.upkeep import rerender
from recipe.repackage import patching

CONFLICTING = FILE.replace("x = 0", "x = 5")


@pytest.fixture
def root(tmp_path, monkeypatch):
    tiny_ray.recipe(tmp_path, monkeypatch)
    (tmp_path / "conda-forge.yml").touch()
    (tmp_path / "docs").mkdir()
    for page in ("patches.md", "differences.md"):
        (tmp_path / "docs" / page).touch()
    config = configs.find(*releases.REFERENCE)
    monkeypatch.setattr(bump, "_fetch", lambda version: {config: releases.reference_wheel(version)})
    monkeypatch.setattr(bump, "_differences", lambda *_: {})
    monkeypatch.setattr(rerender, "generate", lambda _: None)
    return tmp_path


def follow(root, **changed):
    tiny_ray.release(root, "2.0.0", **changed)
    bump.bump("2.0.0", root)
    return finished(root)


def finished(root):
    assert recipe_files.variable("release", root / "recipe") == "2.0.0"
    assert not (root / "patch-workspace").exists()
    return (root / bump.REPORT).read_text()


def stopped(root, why, **changed):
    before = snapshot(root / "recipe")
    with pytest.raises(FeedstockError, match=f"(?s){why}.*2.0.0 --continue.*2.0.0 --abort"):
        follow(root, **changed)
    assert snapshot(root / "recipe") == before
    return root / "patch-workspace"


def names(root):
    return [patch.stem for patch in patching.series("ray", root / "recipe/patches")]


def test_only_a_patch_whose_lines_differ_is_rewritten(root):
    before = snapshot(root / "recipe/patches")
    report = follow(root, a="# Moved.\n\n" + FILE, b=FILE.replace("first = 1", "first = 9"))
    after = snapshot(root / "recipe/patches")
    assert [path.name for path in after if after[path] != before[path]] == ["set-b.patch"]
    assert "`run` in ray/tune/b.py\n\nFor: Set b" in report and "+    first = 9" in report
    assert "ray/tune/a.py" not in report


def test_the_report_has_copied_functions_new_settings_and_taken_patches(root):
    report = follow(
        root,
        a=FILE.replace("Runs.", "Only the words differ."),
        b=FILE.replace("x = 0", "x = 1"),
        helper="def helps():\n    return 2\n",
        algorithm_config=CONFIG + "        self.speed = 3\n",
    )
    assert names(root) == ["set-a", "set-c"]
    assert "upstream has taken\n\n- Set b\n" in report
    assert "For: recipe/src/ray-core/ray/ours.py" in report and "+    return 2" in report
    assert "- AlgorithmConfig.speed\n" in report
    assert "ray/tune/a.py" not in report


def test_an_optional_patch_that_conflicts_is_left_out(root):
    assert "were left out\n\n- Set c\n" in follow(root, c=CONFLICTING)
    assert names(root) == ["set-a", "set-b"]
    assert "Set c" not in (root / "docs/patches.md").read_text()


def test_a_conflict_stops_and_goes_on(root):
    workspace = stopped(root, "'Set b' conflicts.*ray/tune/b.py", b=CONFLICTING)
    with pytest.raises(FeedstockError, match="still has the marks"):
        bump.resume("2.0.0", root, workspace)
    with pytest.raises(FeedstockError, match="under way"):
        bump.bump("3.0.0", root)
    (workspace / "ray/tune/b.py").write_text(FILE.replace("x = 0", "x = 6"))
    bump.resume(None, root, workspace)
    assert "a person resolved\n\n- Set b\n" in finished(root)
    assert "-    x = 5\n+    x = 6\n" in (root / "recipe/patches/ray/core/set-b.patch").read_text()


def test_abort_leaves_nothing_and_spares_other_work(root):
    (root / "patch-workspace").mkdir()
    stopped(root, "conflicts", a=CONFLICTING)
    bump.abort("2.0.0", root, root / "patch-workspace")
    assert [path.name for path in root.glob("*workspace*")] == ["patch-workspace"]
    with pytest.raises(FeedstockError, match="No bump is under way"):
        bump.abort(None, root, root / "patch-workspace")


@pytest.mark.parametrize(
    ("name", "changed"),
    [
        ("counted", {"algorithm_config": CONFIG.replace("counted", "tallied")}),
        ("ray.tune.a.run", {"a": FILE.replace("def run", "def go")}),
        ("ray.tune.helper.helps", {"helper": "# helps has moved.\n"}),
    ],
)
def test_a_name_that_has_gone_stops_until_our_module_follows(root, name, changed):
    workspace = stopped(root, f"ours.py: {name}\n", **changed)
    (workspace / "ray/ours.py").write_text("FOLLOWED = True\n")
    bump.resume("2.0.0", root, workspace)
    finished(root)
    assert (root / "recipe/src/ray-core/ray/ours.py").read_text() == "FOLLOWED = True\n"


def test_a_rewrite_that_finds_nothing_stops(root):
    stopped(root, "no import to defer in tune/a.py", a=FILE.replace("pandas", "polars"))
