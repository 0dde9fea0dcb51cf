"""The rendered recipe, the patches' headers and the generated CI."""

import re

import pytest
import yaml
from support import run

from feedstock import RECIPE, ROOT
from feedstock.artifacts import recipe_files
from feedstock.bootstrap import configs
from feedstock.series import patch_pages
from feedstock.series.patch_files import HEADER, message_of
from feedstock.upkeep import lint
from recipe.repackage import RepackageError, patching, staging
from recipe.repackage.platforms import PLATFORMS


def test_every_platform_and_python_has_a_config_and_a_pinned_wheel():
    found = {(config.platform, config.python) for config in configs.all_configs()}
    assert found == {(p, v) for p in PLATFORMS for v in ("3.11", "3.12", "3.13")}
    for config in configs.all_configs():
        assert recipe_files.pinned_wheels(config)[0].project == "ray"


def test_python_3_13_has_no_tensorflow_and_every_output_has_a_test():
    outputs = recipe_files.render(configs.find("osx-arm64", "3.13"))
    assert not outputs.keys() & {"ray-tf", "ray-rllib-tf", "tensorflow", "tensorflow-metal"}
    assert outputs["ray-rllib-torch"].build_id().startswith("mps_py313_h")
    for name, metadata in outputs.items():
        scripts = re.findall(r"tests/\w+\.py", " ".join(metadata.get_value("test/commands")))
        assert set(scripts) - {"tests/isolated.py"}, name
        assert all((RECIPE / script).exists() for script in scripts), name


@pytest.mark.parametrize("platform", PLATFORMS)
def test_the_source_variant_renders(platform):
    outputs = recipe_files.render(configs.find(platform, "3.11"), origin="source")
    assert outputs["ray-core"].build_id().startswith("source_py311_h")
    assert "ray-java" not in outputs
    assert outputs["ray-core"].get_value("source/0/git_rev") == recipe_files.variable("commit")


@pytest.mark.parametrize(
    "patch", patching.series("ray") + patching.series("tensorflow"), ids=lambda p: p.stem
)
def test_each_patch_gives_its_reason_and_test(patch):
    header = HEADER.fullmatch(message_of(patch))
    file, _, name = header["test"].partition("::")
    assert not name or f"def {name.partition('[')[0]}(" in (ROOT / file).read_text()
    assert (ROOT / file).exists()
    assert f"@pytest.mark.slow\ndef {name}(" not in (ROOT / file).read_text()
    assert header["symptom"] or patch.parents[1].name != "ray"
    assert bool(header["optional"]) >= (patch.parent.name == "speed")


def test_the_pages_are_as_the_headers_say():
    for page, text in patch_pages.pages(ROOT).items():
        assert page.read_text() == text, "Run `python3 -m feedstock patches docs`."


def test_a_patch_that_the_series_file_forgets_stops_the_build(tmp_path):
    (tmp_path / "ray/core").mkdir(parents=True)
    (tmp_path / "ray/core/new.patch").touch()
    with pytest.raises(RepackageError, match="does not list core/new"):
        patching.series("ray", tmp_path)


def test_patches_only_edit_files_and_git_shows_them_as_text(tmp_path):
    patches = sorted(RECIPE.glob("patches/**/*.patch"))
    assert not [
        p.name for p in patches if re.search("(?m)^(--- /dev/null|new file)", p.read_text())
    ]
    run("git", "init", "--quiet", tmp_path)
    (tmp_path / ".gitattributes").write_text((ROOT / ".gitattributes").read_text())
    for name in ("recipe/patches/ray/a.patch", "recipe/install.sh", ".ci/run"):
        attributes = run("git", "-C", tmp_path, "check-attr", "diff", "eol", "--", name).stdout
        assert attributes == f"{name}: diff: unspecified\n{name}: eol: lf\n"
    assert ".gitattributes" in yaml.safe_load((ROOT / "conda-forge.yml").read_text())["skip_render"]


def test_our_own_code_never_replaces_a_file_of_rays(tmp_path):
    staging.add_sources("ray-core", tmp_path)
    with pytest.raises(RepackageError, match="Ray now has its own ray/"):
        staging.add_sources("ray-core", tmp_path)


def test_a_new_lint_finding_fails():
    accepted = [f"Something about {phrase}." for phrase in lint.ACCEPTED]
    assert lint.unaccepted(accepted) == []
    assert lint.unaccepted([*accepted, "No licence."]) == ["No licence."]
