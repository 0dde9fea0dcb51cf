"""An earlier release is rebuilt whole, or not at all."""

import re
import subprocess

import pytest

from feedstock import ROOT
from feedstock.bootstrap.errors import FeedstockError
from feedstock.compare import sides


def patch(old, new):
    return f"--- a/ray/code.py\n+++ b/ray/code.py\n@@ -1 +1 @@\n-{old}\n+{new}\n"


FIRST, SECOND = patch("stock", "half"), patch("half", "ours")
NUMBERED = {"0001-a.patch": FIRST, "0002-b.patch": SECOND}
IN_FOLDERS = {"z/a.patch": FIRST, "a/b.patch": SECOND, "series": "z/a.patch\na/b.patch\n"}


def rebuild(folder, patches):
    files = {f"recipe/patches/ray/{name}": text for name, text in patches.items()}
    files |= {"recipe/src/ray-core/ray/own.py": "own\n", "tree/ray/code.py": "stock\n"}
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    sides.apply_recipe(folder / "recipe", folder / "tree")
    return {file.name: file.read_text() for file in (folder / "tree/ray").iterdir()}


@pytest.mark.parametrize("patches", [NUMBERED, IN_FOLDERS])
def test_either_layout_is_applied_in_order(tmp_path, patches):
    assert rebuild(tmp_path, patches) == {"code.py": "ours\n", "own.py": "own\n"}


@pytest.mark.parametrize(
    ("patches", "message"),
    [
        ({**NUMBERED, "0002-b.patch": patch("other", "ours")}, "0002-b.patch .* does not apply"),
        ({"topic/a.patch": FIRST}, "would be stock Ray"),
    ],
)
def test_a_release_that_lacks_a_patch_is_refused(tmp_path, patches, message):
    with pytest.raises(FeedstockError, match=message):
        rebuild(tmp_path, patches)


@pytest.mark.parametrize("name", sides.RELEASES)
def test_a_release_has_the_name_that_its_recipe_gives(name):
    if name not in sides.releases_in_history():
        pytest.skip("This clone lacks that commit")
    command = ["git", "-C", ROOT, "show", f"{sides.RELEASES[name].commit}:recipe/meta.yaml"]
    values = dict(
        re.findall(r'set (\w+) = "?([\d.]+)', subprocess.check_output(command, text=True))
    )
    assert name == f"{values['release']}-build-{values['build_number']}"
