"""Packages whose contents change never keep their names."""

import pytest
from support import LINUX

from feedstock import RECIPE
from feedstock.artifacts import recipe_files
from feedstock.bootstrap.origins import Origin
from feedstock.build import numbering
from recipe.repackage import RepackageError, digest


@pytest.fixture
def recipe(tmp_path):
    recipe_files.copy(RECIPE, tmp_path / "recipe")
    numbering.renumber(tmp_path / "recipe")
    recipe_files.set_variable("build_number", "4", tmp_path / "recipe")
    return tmp_path / "recipe"


def numbers(recipe):
    return int(recipe_files.variable("build_number", recipe)), recipe_files.variable(
        "contents", recipe
    )


def test_the_committed_names_follow_the_contents():
    digest.require_current()


@pytest.mark.parametrize(
    "pattern", ["patches/ray/*/*.patch", "src/ray-rllib-tf/*.pth", "meta.yaml", "wheels.json"]
)
def test_any_change_is_refused_until_it_is_renumbered(recipe, pattern):
    _, before = numbers(recipe)
    with next(recipe.glob(pattern)).open("a") as file:
        file.write("\n")
    with pytest.raises(RepackageError, match="feedstock renumber"):
        digest.require_current(recipe)
    assert [numbering.renumber(recipe), numbering.renumber(recipe)] == [True, False]
    digest.require_current(recipe)
    assert numbers(recipe)[0] == 5
    assert numbers(recipe)[1] != before


def test_every_output_carries_the_digest_and_the_number(recipe):
    number, contents = numbers(recipe)
    for name, output in recipe_files.render(LINUX, recipe).items():
        assert output.build_id().endswith(f"py311_h{contents}_{number}"), name
        assert output.build_number() == number, name


def test_line_ends_and_litter_are_no_change(recipe):
    for file in (recipe / "meta.yaml", recipe / "build.sh"):
        file.write_bytes(file.read_bytes().replace(b"\n", b"\r\n"))
    for name in (".DS_Store", "recipe-scripts-license.txt"):
        (recipe / name).write_text("litter")
    assert not numbering.renumber(recipe)


@pytest.mark.parametrize(
    ("builds", "expected"),
    [
        ([], 4),
        (["{release}-py311_7"], 8),
        (["{release}-py311_h0000000_4"], 5),
        (["{release}-py312_h{contents}_6"], 6),
        (["{release}-py311_h{contents}_4", "{release}-py311_h0000000_5"], 6),
        (["2.1.0-py311_9", "{release}-wheel_py311_h0000000_9"], 4),
    ],
)
def test_a_build_is_numbered_above_what_the_channel_holds(recipe, tmp_path, builds, expected):
    _, contents = numbers(recipe)
    for build in builds:
        name = build.format(release=recipe_files.variable("release"), contents=contents)
        (tmp_path / f"ray-core-{name}.conda").touch()
    numbering.number_copy(recipe, Origin(), [tmp_path])
    assert numbers(recipe) == (expected, contents)


def test_two_wheels_of_one_version_get_two_names(recipe):
    names = set()
    for identity in ("one wheel", "another"):
        numbering.number_copy(recipe, Origin("wheel", {"RAY_VERSION": "3.0"}, identity), [])
        names.add(numbers(recipe)[1])
    assert len(names) == 2
