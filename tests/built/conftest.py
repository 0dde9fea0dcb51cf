"""Packages built by build-locally.py, and environments made from them, on first use."""

import os
import shutil
import sys
import tempfile
from functools import cache
from pathlib import Path

import pytest
from support import ARM, LINUX, MAC, SCENARIO_PATH, build_locally, pinned_wheel, run, user_variables

from feedstock import ROOT, configs, toolchain
from feedstock.environments import Installer
from feedstock.packages import Package
from feedstock.process import Log


class Workshop:
    def __init__(self, folder):
        self.folder = folder
        # With a space, as a user's folder may have.
        self.output_dir = folder / "the channel"
        # micromamba cannot install from such a folder, though conda can.
        self.channel = folder / "channel"
        if not self.channel.is_symlink():
            self.channel.symlink_to(self.output_dir)
        self.log = Log(folder / "tests.log")

    def build(self, config):
        """Add a config to the channel, once, and return what the command printed."""
        printed = self.folder / f"{config.name}.txt"
        failure = printed.with_suffix(".failed")
        if not printed.exists() and not failure.exists():
            options = [] if config in (LINUX, ARM, MAC) else ["--no-test"]
            result = build_locally(
                config.name, "--output-dir", self.output_dir, *options, check=False
            )
            (failure if result.returncode else printed).write_text(result.stdout)
        assert printed.exists(), failure.read_text()
        return printed.read_text()

    @cache  # noqa: B019
    def packages(self, config):
        self.build(config)
        tag = f"py{config.python.replace('.', '')}_"
        archives = sorted((self.channel / config.platform).glob(f"*{tag}*.conda"))
        return [Package.unpack(a, self.folder / "unpacked" / config.name) for a in archives]

    def package(self, config, name):
        return next(package for package in self.packages(config) if package.name == name)

    def installer(self, config):
        return Installer(config, self.channel, self.log)

    def environment(self, name, *specs):
        prefix = self.folder / name
        if not prefix.exists():
            self.installer(LINUX).create(prefix, ["python=3.11", *specs])
        return prefix


@pytest.fixture(scope="session")
def workshop(request):
    if configs.host_platform() != "linux-64":
        pytest.fail("These tests run the linux-64 packages. Elsewhere, use `test --quick`.")
    if reused := request.config.getoption("--reuse"):
        reused.mkdir(exist_ok=True)
        for failure in reused.glob("*.failed"):
            failure.unlink()
        yield Workshop(reused.resolve())
        return
    # Beside the package cache, so that environments are made of hard links.
    with tempfile.TemporaryDirectory(dir=toolchain.cache()) as folder:
        yield Workshop(Path(folder))


@pytest.fixture(scope="session")
def linux_build(workshop):
    return workshop.build(LINUX)


@pytest.fixture(scope="session")
def torch_env(workshop, linux_build):
    return workshop.environment("torch", "ray-rllib-torch")


@pytest.fixture(scope="session")
def tf_env(workshop, linux_build):
    return workshop.environment("tf", "ray-rllib-tf")


@pytest.fixture(scope="session")
def stock_ray(workshop):
    """A folder that, on PYTHONPATH, puts PyPI's Ray in the place of ours."""
    folder = workshop.folder / "stock"
    if not folder.exists():
        pip = [sys.executable, "-m", "pip", "install", "--no-deps", "--target", folder]
        run(*pip, pinned_wheel(LINUX))
    return folder


@pytest.fixture(scope="session")
def on_a_mac(workshop, torch_env):
    """Makes the variables under which `torch_env` sees the MPS stand-in."""
    source, library = ROOT / "tests" / "mps_standin", workshop.folder / "standin.so"
    if not library.exists():
        compiler = shutil.which("g++") or (
            toolchain.environment("compiler", ["gxx=14"]) / "bin" / "g++"
        )
        command = [compiler, "-std=c++20", "-O1", "-shared", "-fPIC", "-o", library]
        command += [source / "standin.cpp", f"-I{torch_env}/include", f"-L{torch_env}/lib"]
        run(*command, f"-Wl,-rpath,{torch_env}/lib", "-ltorch_cpu", "-lc10")

    def variables(*first):
        return user_variables(
            *first,
            *SCENARIO_PATH,
            source,
            MPS_STANDIN_LIBRARY=str(library),
            PATH=f"{source / 'bin'}{os.pathsep}{os.environ['PATH']}",
        )

    return variables


@pytest.fixture(scope="session")
def setting_of(request, stock_ray):
    """The environment and the variables in which a scenario file runs."""

    def setting(file, *first):
        name = Path(file).stem
        prefix = request.getfixturevalue("tf_env" if name.startswith("tf_") else "torch_env")
        if name.startswith("mps"):
            return prefix, request.getfixturevalue("on_a_mac")(*first)
        return prefix, user_variables(*first, *SCENARIO_PATH, STOCK_RAY=str(stock_ray))

    return setting
