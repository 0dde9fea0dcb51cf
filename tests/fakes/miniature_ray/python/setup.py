"""Builds as Ray's setup.py does: Bazel first, then a wheel of python/ray."""

import os
import runpy
import shutil
import subprocess
from pathlib import Path

from setuptools import Distribution, find_namespace_packages, setup
from setuptools.command.build_ext import build_ext


class BuildWithBazel(build_ext):
    def run(self):
        build = [os.environ["BAZEL_PATH"], "build", "//:raylet"]
        subprocess.run(build, cwd="..", check=True)
        ray = Path(self.build_lib, "ray")
        (ray / "core/src/ray/raylet").mkdir(parents=True, exist_ok=True)
        shutil.copy("../bazel-bin/raylet", ray / "core/src/ray/raylet")
        shutil.copytree(
            "ray/dashboard/client/build", ray / "dashboard/client/build", dirs_exist_ok=True
        )


class HasBinaries(Distribution):
    def has_ext_modules(self):
        return True


setup(
    name="ray",
    version=runpy.run_path("ray/_version.py")["version"],
    packages=find_namespace_packages(include=["ray*"]),
    cmdclass={"build_ext": BuildWithBazel},
    distclass=HasBinaries,
)
