"""When a build goes wrong, it says why, and the channel keeps what it had."""

import shutil
import signal
import subprocess
import sys

import pytest
from support import (
    HOST,
    ISOLATED,
    assert_refused,
    build_locally,
    copy_of_the_project,
    run,
    snapshot,
    user_variables,
)

from feedstock import ROOT
from feedstock.artifacts import recipe_files
from feedstock.bootstrap import conda_settings


@pytest.fixture
def channel(workshop, host_build, tmp_path):
    channel = tmp_path / "channel"
    shutil.copytree(workshop.channel / HOST.platform, channel / HOST.platform)
    before = snapshot(channel / HOST.platform)
    yield channel
    assert snapshot(channel / HOST.platform) == before


@pytest.fixture
def project(tmp_path):
    return copy_of_the_project(tmp_path / "a clone")


def edit(file, old, new):
    assert old in file.read_text()
    file.write_text(file.read_text().replace(old, new, 1))


def test_a_hash_mismatch(project, channel):
    digest = recipe_files.pinned_wheels(HOST)[0].pin()
    edit(project / "recipe/wheels.json", digest, digest[::-1])
    result = build_locally("--output-dir", channel, root=project, check=False)
    assert_refused(result, "does not match its sha256")


@pytest.mark.parametrize("has_toolchain", [False, True])
@pytest.mark.only_on("linux", reason="A namespace takes the network away.")
def test_no_network(channel, tmp_path, has_toolchain):
    cache = tmp_path / "cache"
    cache.mkdir()
    if has_toolchain:
        (cache / "envs").symlink_to(conda_settings.cache() / "envs")
    variables = user_variables(RAY_FEEDSTOCK_CACHE=str(cache))
    command = [sys.executable, ROOT / "build-locally.py", "--output-dir", channel]
    assert_refused(run(*ISOLATED, *command, env=variables, check=False), "network")


def test_ctrl_c_and_two_builds_at_once(channel):
    def start():
        return subprocess.Popen(
            [sys.executable, ROOT / "build-locally.py", "--output-dir", channel],
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            # A shell ignores SIGINT on behalf of what it runs in the background.
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )

    def reaches(build, phrase):
        return any(phrase in line for line in build.stdout)

    def interrupt(build):
        build.send_signal(signal.SIGINT)
        assert "Interrupted" in build.stdout.read()
        assert build.wait() == 130

    with start() as first:
        assert reaches(first, "Running conda-build")
        with start() as second:
            assert reaches(second, "Waiting for another run")
            interrupt(first)
            assert reaches(second, "Running conda-build")
            interrupt(second)


@pytest.mark.slow
def test_a_patch_that_does_not_apply_exactly(project, channel):
    patch = next(project.glob("recipe/patches/ray/*/keep-the-other-*"))
    edit(patch, "\n import ray\n", "\n import other\n")
    result = build_locally("--output-dir", channel, root=project, check=False)
    assert_refused(result, patch.name, "does not apply exactly")


@pytest.mark.slow
def test_a_failed_package_test(project, channel):
    (project / "recipe/tests/isolated.py").write_text("raise SystemExit('a made-up fault')")
    result = build_locally("--output-dir", channel, root=project, check=False)
    assert_refused(result, "FAILED", "a made-up fault", "the channel is unchanged")
