"""Packages built by build-locally.py, and environments made from them, on first use."""

import contextlib
import sys
from functools import cache

from support import (
    HELPERS,
    HOST,
    MAC,
    build_locally,
    compile_mps_standin,
    pinned_wheel,
    run,
    user_variables,
    with_mps_standin,
)

from feedstock.artifacts.environments import Installer
from feedstock.artifacts.packages import Package
from feedstock.bootstrap.once import made_once
from feedstock.bootstrap.process import Log, remove

TEST_TOOLS = ["pytest", "pytest-timeout", "hypothesis", "pip"]
OPENCV = "opencv-python-headless==5.1.0.95"
# By the name that a test of tests/ray/ gives in its `environments` marker: a folder, and specs.
ENVIRONMENTS = {
    "torch": ("torch-flavour", "ray-rllib-torch"),
    "tf": ("tf-flavour", "ray-rllib-tf", "msgpack-numpy"),
    "torch_export": ("torch-export", "ray-rllib-torch", "ray-rllib-export"),
    "tf_export": ("tf-export", "ray-rllib-tf", "ray-rllib-export", "msgpack-numpy"),
}


def folder_for(kept, recipe_digest):
    """A folder in `kept` for a workshop of that recipe. Those of other recipes are removed."""
    folder = kept / f"recipe-{recipe_digest}"
    for outdated in set(kept.glob("recipe-" + "[0-9a-f]" * 7)) - {folder}:
        remove(outdated)
    folder.mkdir(parents=True, exist_ok=True)
    for failure in folder.glob("*.failed"):
        failure.unlink()
    return folder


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
        return made_once(self.folder / name, make)

    def build(self, config):
        """Add a config to the channel, once, and return what the command printed."""

        def make(printed):
            failure = printed.with_suffix(".failed")
            assert not failure.exists(), failure.read_text()
            # test_build.py runs the packages' own tests, so that nothing waits for them.
            options = [] if config == MAC and HOST != MAC else ["--no-test"]
            result = build_locally(
                config.name, "--wheels", "--output-dir", self.output_dir, *options, check=False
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
        return self.once(name, lambda to: self.installer(HOST).add_wheels(to, list(requirements)))

    def pip_folder(self, name, requirement):
        pip = [sys.executable, "-m", "pip", "install", "--no-deps", "--target"]
        return self.once(name, lambda folder: run(*pip, folder, requirement))

    def stock_ray(self):
        """A folder that, on PYTHONPATH, puts PyPI's Ray in the place of ours."""
        return self.pip_folder("stock", pinned_wheel(HOST))

    def environment(self, name, *specs):
        self.build(HOST)
        installer = Installer(HOST, self.channel, self.log, compile=True)
        return self.once(name, lambda prefix: installer.create(prefix, ["python=3.11", *specs]))

    def prefix(self, environment):
        if environment == "dashboard":
            # ray-serve and so ray-default, with PyPI's wheels for what conda-forge lacks.
            family, serve = self.packages(HOST), self.package(HOST, "ray-serve")
            create = self.installer(HOST).create_with_pypi
            return self.once("serve", lambda to: create(to, serve, family, TEST_TOOLS))
        prefix = self.environment(*ENVIRONMENTS[environment], *TEST_TOOLS)
        if environment == "tf_export":
            # Not every copy of conda-forge has it.
            pip = [prefix / "bin/python", "-m", "pip", "install", "--no-deps", "tf2onnx==1.17.0"]
            self.once("tf2onnx", lambda _: run(*pip))
        return prefix

    def on_a_mac(self, *first):
        """The variables under which the PyTorch flavour sees MPS: a Mac's own, or the stand-in."""
        if HOST == MAC:
            return user_variables(*first, *HELPERS)
        pytorch = self.prefix("torch")
        library = self.once("standin.so", lambda to: compile_mps_standin(pytorch, to))
        return with_mps_standin(library, *first)

    def setting(self, environment, *first):
        """The prefix and the variables of an environment, with `first` ahead on PYTHONPATH."""
        if environment == "mps":
            prefix, variables = self.prefix("torch"), self.on_a_mac(*first)
        else:
            prefix, variables = self.prefix(environment), user_variables(*first, *HELPERS)
        if "export" in environment:
            variables["OPENCV"] = str(self.pip_folder("opencv", OPENCV))
        variables["NUMPY_1"] = str(self.pip_folder("numpy-1", "numpy==1.26.4"))
        return prefix, {**variables, "STOCK_RAY": str(self.stock_ray())}
