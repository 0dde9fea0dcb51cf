"""The README's and the robot page's commands, for a new user on a strict workstation."""

import json
import os
import re
import shlex
import shutil
import sys
from pathlib import Path

import pytest
import yaml
from support import (
    HOST,
    ISOLATED,
    SITE_PACKAGES,
    copy_of_the_project,
    outcomes,
    refusing_server,
    run,
    user_variables,
)

from feedstock import ROOT
from feedstock.bootstrap import conda_settings, toolchain
from feedstock.bootstrap.process import remove

pytestmark = pytest.mark.xdist_group("readme")

README = (ROOT / "README.md").read_text()


class User:
    def __init__(self, folder, refusing_channel):
        self.clone, self.home = copy_of_the_project(folder / "clone"), folder / "home"
        self.prefix = self.clone / "rllib"
        for file in (file for file in self.clone.rglob("*") if file.suffix in (".sh", ".patch")):
            file.write_bytes(file.read_bytes().replace(b"\n", b"\r\n"))

        self.home.mkdir()
        for name in (".config", ".pip"):
            (self.home / name).symlink_to(Path.home() / name)
        condarc = {"channels": ["defaults"], "default_channels": [refusing_channel]}
        (self.home / ".condarc").write_text(yaml.safe_dump(condarc))

        programs = folder / "bin"
        programs.mkdir()
        (programs / "python3").symlink_to(sys.executable)
        # A Mac keeps its shell in the second, and what tells of its GPU in the third.
        system = {
            p.name: p for top in ("/usr/bin", "/bin", "/usr/sbin") for p in Path(top).iterdir()
        }
        for name, program in system.items():
            if not re.match("python|.*conda$|.*mamba$", name):
                (programs / name).symlink_to(program)
        variables = user_variables(HOME=str(self.home), PATH=str(programs))
        variables.pop("RAY_FEEDSTOCK_CACHE")
        self.variables = {**variables, "PIP_REQUIRE_VIRTUALENV": "1"}

    def types(self, start, *more, under=()):
        """Run the README's one command that starts so."""
        (line,) = re.findall(rf"^{re.escape(start)}[^#\n]*", README, re.MULTILINE)
        return run(*under, *shlex.split(line), *more, cwd=self.clone, env=self.variables).stdout


@pytest.fixture(scope="module")
def defaults_channel():
    with refusing_server() as server:
        yield server


@pytest.fixture(scope="module")
def user(workshop, defaults_channel):
    folder = workshop.folder / "user"
    remove(folder)
    yield User(folder, f"{defaults_channel[0]}/main")
    remove(folder)


@pytest.fixture(scope="module")
def installed(user):
    return user.types("python3 build-locally.py --install")


def test_one_command_builds_tests_and_installs(user, installed, defaults_channel):
    print(installed)
    assert "No conda here" in installed
    results = outcomes(installed)
    assert results["ray-core"] == results["ray-rllib-torch"] == "passed its main test"
    assert results["ray-tune"] == "ran in ray-rllib-torch"
    steps = re.findall(r"^\[\d\d:\d\d (\d)/7\]", installed, re.MULTILINE)
    assert "".join(dict.fromkeys(steps)) == "1234567"
    assert installed.index("--no-test skips them") < installed.index("Running conda-build")
    assert defaults_channel[1] == []
    written = {p.name for p in user.home.iterdir()} - {".condarc", ".config", ".pip"}
    # conda-build leaves an empty list of environments. On a Mac, pip has its cache in Library.
    assert written - {"Library"} == {".cache", ".conda"}
    assert (user.home / ".conda/environments.txt").read_text() == ""
    assert not list(user.home.glob(".cache/ray-feedstock/envs/*/bin/mypy"))
    (log,) = user.clone.glob("build_artifacts/logs/*.log")
    assert "\n+++ b/ray/tune/tuner.py\n" in log.read_text()


def test_the_example_trains(user, installed):
    (user.clone / "train.py").write_text(re.search(r"```python\n(.*?)```", README, re.DOTALL)[1])
    printed = user.types("./rllib/bin/python train.py", under=ISOLATED)
    first, second = map(float, re.findall(r"^\d+\.\d+$", printed, re.MULTILINE))
    assert 15 < first < second


@pytest.mark.only_on("linux", reason="A bundle installs only there.")
def test_from_training_to_a_robot(user, installed):
    page = (ROOT / "docs/robot.md").read_text()
    for_this_machine = page.replace("linux_aarch64", HOST.platform.replace("-", "_"))
    blocks = re.findall(r"```sh\n(.*?)```", for_this_machine, re.DOTALL)
    install, *others = "".join(blocks).splitlines()
    assert f"\n{install}\n" in README
    # Behind a proxy with a certificate of its own, a user has told micromamba of it.
    trust = {k: v for k, v in conda_settings.mamba_variables().items() if k == "MAMBA_SSL_VERIFY"}
    printed = ""
    for line in others:
        # Only fetching packages needs the network. isolated.py would also move HOME.
        offline = [] if "micromamba" in line or "feedstock" in line else ISOLATED
        command = [*offline, "env", f"HOME={user.home}", "sh", "-c", line]
        printed += run(*command, cwd=user.clone, env={**user.variables, **trust}).stdout
    assert re.search(r"```text\n(.*?)```", page, re.DOTALL)[1] in printed
    # It starts 354 mm away, and the training has no seed.
    in_python, in_cpp = map(int, re.findall(r"(?m)^(\d+) mm from the goal$", printed))
    assert in_python < 100 and abs(in_cpp - in_python) <= 1
    assert not list(user.home.glob("robot/conda-meta/ray-*"))


def test_the_environment_needs_no_clone_and_no_cache(user, installed):
    line = shlex.split(installed.splitlines()[-1])
    variables = {**conda_settings.mamba_variables(), "CONDA_PREFIX": str(user.prefix)}
    variables["CONDA_PKGS_DIRS"] = str(user.home.parent / "empty")
    shutil.rmtree(user.clone / "build_artifacts")
    run(*line, "--yes", env=variables)
    conda = [toolchain.tool("conda"), "install", "--yes", "ray-train"]
    variables = {**conda_settings.variables(), "CONDA_PREFIX": str(user.prefix)}
    run(*conda, env=variables)
    for name in (line[-1], "ray-train"):
        (record,) = user.prefix.glob(f"conda-meta/{name}-2*.json")
        assert "/ray-channel/" in json.loads(record.read_text())["url"]

    export = [toolchain.tool("conda"), "env", "export", "--from-history"]
    exported = yaml.safe_load(run(*export, env=variables).stdout)
    assert exported["channels"][0].endswith("/rllib/ray-channel")
    assert exported["channels"][1] == "conda-forge"
    assert "ray-rllib-torch" in exported["dependencies"]


@pytest.mark.slow
@pytest.mark.only_on("linux-64", reason="It runs ARM programs under qemu.")
def test_the_arm_packages_build_and_train_under_qemu(user):
    printed = user.types("python3 build-locally.py linux_aarch64")
    print(printed)
    results = outcomes(printed)
    if results["ray-core"].startswith("not tested: emulation needs"):
        pytest.skip(results["ray-core"])
    for name in ("ray-core", "ray-rllib-torch", "ray-rllib-tf"):
        assert results[name].startswith("passed under qemu (cortex-a53)"), results
    assert "gymnasium-" not in printed


@pytest.mark.slow
def test_running_it_again_updates(user, installed):
    module = "ray/rllib/_distro/flavour.py"
    with (user.clone / "recipe/src/ray-core" / module).open("a") as file:
        file.write("# A change.\n")
    (user.prefix / "notes.txt").write_text("mine")
    user.types("python3 build-locally.py --install", "--no-test")
    assert (user.prefix / SITE_PACKAGES / module).read_text().endswith("# A change.\n")
    assert (user.prefix / "notes.txt").read_text() == "mine"


@pytest.mark.slow
@pytest.mark.only_on("linux", reason="A namespace takes the network away.")
def test_a_read_only_checkout_rebuilds_with_no_network(user, installed, tmp_path):
    for index in user.home.glob(".cache/ray-feedstock/pkgs/conda/cache/*.info.json"):
        index.write_text(json.dumps({**json.loads(index.read_text()), "refresh_ns": 0}))
    clone = copy_of_the_project(tmp_path / "clone")
    run("chmod", "-R", "a-w", clone)
    # isolated.py leaves only loopback; the second namespace takes root's powers away.
    command = [*ISOLATED, "env", f"HOME={user.home}", "unshare", "--user", "python3"]
    command += [clone / "build-locally.py", "--no-test", "--output-dir", tmp_path / "channel"]
    try:
        printed = run(*command, env=user.variables).stdout
    finally:
        run("chmod", "-R", "u+w", clone)
    assert "trying what is cached" in printed
    assert len(os.listdir(tmp_path / "channel" / HOST.platform)) > 13
    assert not (user.home / ".cache/ray-feedstock/work").exists()
