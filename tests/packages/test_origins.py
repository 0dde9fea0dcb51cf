"""Packages made from a user's own wheel, and from source."""

import re
import shutil
import zipfile

import pytest
from support import HOST, build_locally, pinned_wheel, run, snapshot

from feedstock import ROOT
from feedstock.artifacts import releases
from feedstock.artifacts.environments import Installer
from feedstock.artifacts.packages import Package
from feedstock.bootstrap import conda_settings, toolchain
from feedstock.build import package_tests
from recipe.repackage.wheels import Wheel

pytestmark = pytest.mark.slow


def unpacked(channel, folder):
    packages = (Package.unpack(a, folder) for a in channel.glob(f"{HOST.platform}/*.conda"))
    return {package.name: package for package in packages}


def test_a_wheel_without_jar_or_dashboard(workshop, tmp_path):
    wheel = tmp_path / "my own.whl"
    older = Wheel("ray", "2.60.1", HOST.platform, HOST.python).fetch(conda_settings.cache(), None)
    with (
        zipfile.ZipFile(older) as source,
        zipfile.ZipFile(wheel, "w") as copy,
    ):
        for member in source.infolist():
            if not member.filename.startswith(("ray/jars/", "ray/dashboard/client/")):
                copy.writestr(member, source.read(member), compresslevel=1)
    channel = tmp_path / "channel"
    printed = build_locally("--wheel", wheel, "--no-test", "--output-dir", channel).stdout
    assert re.search(r"ray-rllib-torch=2\.60\.1=(generic|mps)_wheel_py311_h\w+", printed)

    packages = unpacked(channel, tmp_path / "unpacked")
    assert not packages.keys() & {"ray-java", "ray-default", "ray-serve"}
    installer = Installer(HOST, channel, workshop.log)
    outcome = package_tests.Tester(installer, list(packages.values()), tmp_path).test("ray-core")
    assert outcome.summary == "passed", outcome


@pytest.mark.only_on("linux", reason="The miniature links to libstdc++.")
def test_a_miniature_source_tree_compiles_with_bazel(tmp_path):
    checkout = tmp_path / "my checkout"
    # The patches need Ray's real Python files to apply to.
    releases.unpack_python_files(pinned_wheel(HOST), checkout / "python")
    shutil.copytree(ROOT / "tests/fakes/miniature_ray", checkout, dirs_exist_ok=True)
    git = ["git", "-C", checkout, "-c", "user.name=test", "-c", "user.email="]
    for command in (["init"], ["add", "--all"], ["commit", "-m", "A miniature"]):
        run(*git, *command)
    commit, before = run(*git, "rev-parse", "HEAD").stdout.strip(), snapshot(checkout)

    build_locally("--from-source", checkout, "--no-test", "--output-dir", tmp_path / "channel")

    assert snapshot(checkout) == before
    packages = unpacked(tmp_path / "channel", tmp_path / "unpacked")
    assert packages["ray-core"].spec.startswith("ray-core=3.0.0.dev0=source_py311_h")
    ray = "lib/python3.11/site-packages/ray"
    core = packages["ray-core"].root / ray
    assert commit in (core / "_version.py").read_text()
    assert (core / "rllib/_distro/flavour.py").exists()
    # Where its RPATH expects conda's C++ runtime.
    runtime = toolchain.tool("python").parents[1] / "lib" / "libstdc++.so.6"
    (packages["ray-core"].root / "lib" / runtime.name).symlink_to(runtime)
    assert run(core / "core/src/ray/raylet/raylet").stdout == "a miniature raylet\n"
    page = core / "dashboard/client/build/index.html"
    assert "Built by Node v20" in page.read_text()
