"""Packages built by build-locally.py, and environments made from them, on first use."""

import contextlib
import os
import sys
from functools import cache
from pathlib import Path

import pytest
from support import (
    HELPERS,
    LINUX,
    MAC,
    build_locally,
    compile_mps_standin,
    pinned_wheel,
    run,
    user_variables,
    with_mps_standin,
)

from feedstock import configs
from feedstock.environments import Installer
from feedstock.packages import Package
from feedstock.process import Log, exclusive, remove

TEST_TOOLS = ["pytest", "pytest-timeout", "hypothesis", "pip"]
OPENCV = "opencv-python-headless==5.1.0.95"


class Workshop:
    def __init__(self, folder):
        self.folder = folder
        # With a space, as a user's folder may have.
        self.output_dir = folder / "the channel"
        # micromamba cannot install from such a folder, though conda can.
        self.channel = folder / "channel"
        with contextlib.suppress(FileExistsError):
            self.channel.symlink_to(self.output_dir)
        self.log = Log(folder / "tests.log")

    def once(self, name, make):
        """The path of that name, which the first worker to ask for it makes."""
        path, done = self.folder / name, self.folder / f"{name}.done"
        with exclusive(self.folder / f"{name}.lock", f"making {name}"):
            if not done.exists():
                if path.is_dir():
                    remove(path)
                make(path)
                done.touch()
        return path

    def build(self, config):
        """Add a config to the channel, once, and return what the command printed."""

        def make(printed):
            failure = printed.with_suffix(".failed")
            assert not failure.exists(), failure.read_text()
            options = [] if config in (LINUX, MAC) else ["--no-test"]
            result = build_locally(
                config.name, "--output-dir", self.output_dir, *options, check=False
            )
            (failure if result.returncode else printed).write_text(result.stdout)
            assert result.returncode == 0, result.stdout

        return self.once(f"{config.name}.txt", make).read_text()

    @cache  # noqa: B019
    def packages(self, config):
        self.build(config)
        tag = f"py{config.python.replace('.', '')}_"
        archives = sorted((self.channel / config.platform).glob(f"*{tag}*.conda"))
        folder = self.once(config.name, lambda to: [Package.unpack(a, to) for a in archives])
        return [Package(archive, folder / archive.stem) for archive in archives]

    def package(self, config, name):
        return next(package for package in self.packages(config) if package.name == name)

    def installer(self, config):
        return Installer(config, self.channel, self.log)

    def wheels(self, name, *requirements):
        """A folder of PyPI's, with what they need, to put on PYTHONPATH."""
        return self.once(name, lambda to: self.installer(LINUX).add_wheels(to, list(requirements)))

    def environment(self, name, *specs):
        installer = Installer(LINUX, self.channel, self.log, compile=True)
        return self.once(name, lambda prefix: installer.create(prefix, ["python=3.11", *specs]))


@pytest.fixture(scope="session")
def workshop():
    if configs.host_platform() != "linux-64":
        pytest.fail("These tests run the linux-64 packages. Elsewhere, use `test --quick`.")
    return Workshop(Path(os.environ["FEEDSTOCK_WORKSHOP"]))


@pytest.fixture(scope="session")
def linux_build(workshop):
    return workshop.build(LINUX)


@pytest.fixture(scope="session")
def torch_env(workshop, linux_build):
    return workshop.environment("torch-flavour", "ray-rllib-torch", *TEST_TOOLS)


@pytest.fixture(scope="session")
def tf_env(workshop, linux_build):
    return workshop.environment("tf-flavour", "ray-rllib-tf", "msgpack-numpy", *TEST_TOOLS)


@pytest.fixture(scope="session")
def torch_export_env(workshop, linux_build):
    return workshop.environment("torch-export", "ray-rllib-torch", "ray-rllib-export", *TEST_TOOLS)


@pytest.fixture(scope="session")
def tf_export_env(workshop, linux_build):
    """With PyPI's tf2onnx, because not every copy of conda-forge has it."""
    specs = ("ray-rllib-tf", "ray-rllib-export", "msgpack-numpy", *TEST_TOOLS)
    prefix = workshop.environment("tf-export", *specs)
    pip = [prefix / "bin/python", "-m", "pip", "install", "--no-deps", "tf2onnx==1.17.0"]
    workshop.once("tf2onnx", lambda _: run(*pip))
    return prefix


@pytest.fixture(scope="session")
def dashboard_env(workshop, linux_build):
    """ray-serve and so ray-default, with PyPI's wheels for what conda-forge lacks."""
    family, serve = workshop.packages(LINUX), workshop.package(LINUX, "ray-serve")
    installer = workshop.installer(LINUX)
    return workshop.once(
        "serve", lambda to: installer.create_with_pypi(to, serve, family, TEST_TOOLS)
    )


def pip_folder(workshop, name, requirement):
    pip = [sys.executable, "-m", "pip", "install", "--no-deps", "--target"]
    return workshop.once(name, lambda folder: run(*pip, folder, requirement))


@pytest.fixture(scope="session")
def stock_ray(workshop):
    """A folder that, on PYTHONPATH, puts PyPI's Ray in the place of ours."""
    return pip_folder(workshop, "stock", pinned_wheel(LINUX))


@pytest.fixture(scope="session")
def on_a_mac(workshop, torch_env):
    """Makes the variables under which `torch_env` sees the MPS stand-in."""
    library = workshop.once("standin.so", lambda to: compile_mps_standin(torch_env, to))
    return lambda *first: with_mps_standin(library, *first)


@pytest.fixture(scope="session")
def setting_of(request, workshop, stock_ray):
    """The prefix and the variables of an environment, with `first` ahead on PYTHONPATH."""

    def setting(environment, *first):
        fixture = request.getfixturevalue
        if environment == "mps":
            prefix, variables = fixture("torch_env"), fixture("on_a_mac")(*first)
        else:
            prefix, variables = fixture(f"{environment}_env"), user_variables(*first, *HELPERS)
        numpy_1 = pip_folder(workshop, "numpy-1", "numpy==1.26.4")
        if "export" in environment:
            variables["OPENCV"] = str(pip_folder(workshop, "opencv", OPENCV))
        return prefix, {**variables, "STOCK_RAY": str(stock_ray), "NUMPY_1": str(numpy_1)}

    return setting
