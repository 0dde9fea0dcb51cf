"""The Mac's TensorFlow package, proved with the same version's Linux wheel."""

import shutil

import pytest
from support import ISOLATED, LINUX, MAC, run, user_variables

from feedstock import RECIPE
from feedstock.artifacts import recipe_files
from feedstock.artifacts.packages import Package, name_of
from feedstock.bootstrap import conda_settings
from recipe.repackage import patching
from recipe.repackage.staging import Stage
from recipe.repackage.wheels import Wheel


@pytest.mark.slow
@pytest.mark.only_on("linux-64", reason="A Mac tests its real package.")
def test_solves_imports_quietly_and_trains(workshop, tf_env, tmp_path):
    needs = [s for s in workshop.package(MAC, "tensorflow").depends if name_of(s) != "__osx"]
    prefix, installer = workshop.folder / "google", workshop.installer(LINUX)
    shutil.rmtree(prefix, ignore_errors=True)
    installer.create(prefix, ["ray-rllib", "pip", "pytest", *needs])
    keras_2 = next((conda_settings.cache() / "pkgs" / "mamba").rglob("tf-keras-2.19*.conda"))
    flavour = workshop.package(LINUX, "ray-rllib-tf")
    installer.add_alone(prefix, [Package.unpack(keras_2, tmp_path), flavour])
    assert list(prefix.glob("conda-meta/protobuf-6.*"))

    version = recipe_files.variable("tensorflow_version")
    stage = Stage(tmp_path, LINUX.platform)
    wheel = Wheel("tensorflow", version, LINUX.platform, LINUX.python)
    stage.add_wheel("tensorflow", wheel.fetch(conda_settings.cache(), None))
    site_packages = prefix / "lib/python3.11/site-packages"
    for staged in stage.site_packages("tensorflow").iterdir():
        shutil.move(staged, site_packages)

    python, tests = prefix / "bin/python", RECIPE / "tests"
    # On Linux alone, the wheel would load the system's older C++ runtime first.
    variables = user_variables(LD_LIBRARY_PATH=str(prefix / "lib"))
    run(python, "-m", "pip", "check", env=variables)
    quiet_imports = [python, "-m", "pytest", tests / "test_tensorflow_imports.py"]
    run(*quiet_imports, env=variables)
    for entry_point in recipe_files.render(MAC)["tensorflow"].get_value("build/entry_points"):
        module, function = entry_point.split()[-1].split(":")
        call = f"from {module} import {function}; {function}()"
        assert "usage" in run(python, "-c", call, "--help", check=False).stdout.lower()
    run(*ISOLATED, python, "-m", "pytest", tests / "test_flavour.py", env=variables)

    (patch,) = patching.series("tensorflow")
    assert patching.try_patch(site_packages, patch, reverse=True) is None
    assert "GetPrototype" in run(*quiet_imports, check=False, env=variables).stdout
    shutil.rmtree(prefix)
