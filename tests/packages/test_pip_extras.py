"""Ray's own messages advise `pip install "ray[EXTRA]"`. That must work on top of ray-core."""

import shutil

import pytest
from support import HOST, ISOLATED, pinned_wheel, run, user_variables

from feedstock import RECIPE
from feedstock.audit import contents

# The package test of each extra.
EXTRAS = {
    "default": "test_dashboard.py",
    "client": "test_client.py",
    "data": "test_data.py",
    "serve": "test_serve.py",
    "train": "test_train.py",
    "tune": "test_tune.py",
    "rllib": "test_rllib.py",
}


def test_ray_core_holds_every_command_and_file_of_the_wheel_but_the_jar(workshop, host_build):
    core = workshop.package(HOST, "ray-core")
    (lost,) = contents.lost_files([core], "ray", pinned_wheel(HOST))
    assert lost.startswith("ray/jars/ray_dist.jar ")
    (listing,) = core.root.glob("lib/*/site-packages/ray-*.dist-info/entry_points.txt")
    commands = {
        f"bin/{line.split()[0]}" for line in listing.read_text().splitlines() if "=" in line
    }
    assert commands == {path for path in core.paths if path.startswith("bin/")}


@pytest.mark.slow
def test_each_extra_works_after_pip_has_added_it(workshop, host_build, tmp_path):
    prefix = workshop.environment("pip-extras", "ray-core", "pip", "pytest")
    python, variables = prefix / "bin" / "python", user_variables()
    try:
        for extra, test in EXTRAS.items():
            run(python, "-m", "pip", "install", f"ray[{extra}]", env=variables)
            pytest_ = [python, "-B", "-m", "pytest", RECIPE / "tests" / test]
            run(*ISOLATED, *pytest_, env=variables, cwd=tmp_path)
        for command in ("serve", "tune"):
            assert "Usage" in run(prefix / "bin" / command, "--help", env=variables).stdout
        (installer,) = prefix.glob("lib/python3.11/site-packages/ray-*.dist-info/INSTALLER")
        assert installer.read_text() == "conda"
    finally:
        shutil.rmtree(prefix)
