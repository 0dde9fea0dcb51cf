"""What --install refuses, before it builds or changes anything."""

import os
import sys
import tempfile
from pathlib import Path

import pytest
from support import assert_refused, build_locally, copy_of_the_project, run, snapshot

from feedstock.artifacts import recipe_files
from feedstock.bootstrap import configs, install_target

HERE = configs.find(configs.host_platform(), "3.12")
FOREIGN = next(c.platform for c in configs.all_configs() if c.platform != HERE.platform)


@pytest.fixture
def tmp_path():
    """Under a Mac's TMPDIR, pytest's own would be too long for an environment."""
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        yield Path(folder).resolve()


@pytest.fixture
def ours(tmp_path):
    for folder in (install_target.CHANNEL, "conda-meta"):
        (tmp_path / "env" / folder).mkdir(parents=True)
    for record in ("python-3.12.4-h0_0", "python-dateutil-2.9-0", "ray-rllib-tf-2.61.0-generic_0"):
        (tmp_path / "env/conda-meta" / f"{record}.json").write_text("{}")
    return tmp_path / "env"


@pytest.mark.parametrize(
    ("arguments", "advice"),
    [
        (["--install", "new", FOREIGN], "drop --install to build a channel"),
        (["--install", "."], "holds files that --install did not put there"),
        (["--install", "new/my env"], "has a space"),
        (["--install", "new/o'brien"], "has the character '"),
        (["--install", "new/a,b"], "has the character ,"),
        (["--install", "new/{a}"], "has the character {"),
        (["--install", "new/" + "a" * 300], "longer than 110 bytes"),
        (["--install", "notes.txt"], "is a file"),
        (["--install", "notes.txt/env"], "is not a folder"),
        (["--install", "new", "--python", "all"], "has one Python"),
        (["--install", "new", "--flavour", "TensorFlow", "--python", "3.13"], "Choose an older"),
        (["--install", "new", "--output-dir", "new/channel"], "would lie in the environment"),
        (["--install", "env", "--flavour", "torch"], "holds ray-rllib-tf"),
        (["--install", "env", "--python", "3.11"], "has Python 3.12"),
        (["--flavour", "tf"], "Add --install"),
    ],
)
def test_refusals_change_nothing(tmp_path, ours, arguments, advice):
    (tmp_path / "notes.txt").write_text("mine")
    before = snapshot(tmp_path)
    assert_refused(build_locally(*arguments, cwd=tmp_path, check=False), advice)
    assert snapshot(tmp_path) == before
    assert not (tmp_path / "new").exists()


def test_an_update_keeps_the_flavour_and_the_python(ours, tmp_path):
    assert install_target.python_in(ours) == "3.12"
    assert install_target.choose(ours, None, [HERE]).package == "ray-rllib-tf"
    assert install_target.choose(tmp_path / "new", None, [HERE]).package == "ray-rllib-torch"


def test_a_read_only_checkout_names_the_way_out_and_copies_as_writable(tmp_path):
    clone = copy_of_the_project(tmp_path / "clone")
    run("chmod", "-R", "a-w", clone)
    try:
        # A namespace of its own takes root's powers away.
        user = ["unshare", "--user"] * (os.geteuid() == 0)
        result = run(*user, sys.executable, clone / "build-locally.py", check=False)
        recipe_files.copy(clone / "recipe", tmp_path / "copy")
    finally:
        run("chmod", "-R", "u+w", clone)
    assert_refused(result, "is read-only", "--output-dir")
    assert all(path.stat().st_mode & 0o200 for path in (tmp_path / "copy").rglob("*"))
