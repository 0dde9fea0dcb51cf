"""Other ways to run the recipe: plain conda-build, boa, `conda debug`, and with no conda."""

import os
import shutil

import pytest
from support import HOST, build_locally, run, user_variables

from feedstock import ROOT
from feedstock.artifacts.packages import Package
from feedstock.bootstrap import conda_settings, toolchain

pytestmark = pytest.mark.slow


def contents(packages):
    return {
        package.spec: (
            sorted(package.depends),
            {p: e["sha256"] for p, e in package.paths.items() if not p.startswith("bin/")},
        )
        for package in packages
    }


def test_boa_builds_the_same_packages(workshop, host_build, tmp_path):
    build_locally("--builder", "boa", "--no-test", "--output-dir", tmp_path)
    archives = tmp_path.glob(f"{HOST.platform}/*.conda")
    built = [Package.unpack(archive, tmp_path / "unpacked") for archive in archives]
    assert contents(built) == contents(workshop.packages(HOST))


def test_plain_conda_build_needs_no_step_before_it(tmp_path):
    variables = {**conda_settings.variables(), "RAY_FEEDSTOCK_CACHE": str(tmp_path / "empty")}
    conda_build = [
        toolchain.tool("conda"),
        "build",
        "--croot",
        tmp_path,
        *conda_settings.CONDA_FORGE,
    ]
    recipe = ["recipe", "-m", HOST.file, "--no-test", "--zstd-compression-level=1"]
    run(*conda_build, *recipe, cwd=ROOT, env=variables)
    (core,) = tmp_path.glob(f"{HOST.platform}/ray-core-*.conda")
    run(*conda_build, "--test", core, env=variables)
    assert list(tmp_path.glob("empty/wheels/*/ray-*.whl"))


def test_debug_sets_up_an_environment(tmp_path):
    result = build_locally("--debug", "--output-id", "ray-core*", "--output-dir", tmp_path)
    assert "build_env_setup.sh" in result.stdout


def test_python_3_9_without_conda_makes_the_toolchain_and_leaves_home_alone(tmp_path):
    python = toolchain.environment("python", ["python=3.9", "pip"]) / "bin" / "python"
    home, programs = tmp_path / "home", tmp_path / "bin"
    home.mkdir()
    programs.mkdir()
    (home / ".condarc").write_text("channels: [defaults]\n")
    for name in ("sh", "bash", "uname"):
        os.symlink(shutil.which(name), programs / name)
    variables = user_variables(
        HOME=str(home), PATH=str(programs), RAY_FEEDSTOCK_CACHE=str(tmp_path / "cache")
    )
    variables = {k: v for k, v in variables.items() if not k.endswith("_EXE")}
    command = [python, "-m", "feedstock", "test", "--quick", "-k", "test_configs"]
    try:
        assert "through py-rattler" in run(*command, cwd=ROOT, env=variables).stdout
        assert "Installing" not in run(*command, cwd=ROOT, env=variables).stdout
    finally:
        shutil.rmtree(tmp_path / "cache")
    # On a Mac, pip has its cache in Library.
    assert {path.name for path in home.iterdir()} <= {".condarc", ".cache", "Library"}
