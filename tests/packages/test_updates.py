"""A channel, an environment and a checkpoint of commit 0403953 take today's packages."""

import pytest
from support import HELPERS, HOST, ISOLATED, SITE_PACKAGES, build_locally, run, user_variables

from feedstock import RECIPE, ROOT
from feedstock.bootstrap import conda_settings, toolchain

FIRST_RELEASE = "0403953"


@pytest.mark.slow
def test_conda_update_all_brings_the_new_code(workshop, tmp_path):
    release, channel, prefix = tmp_path / "release", tmp_path / "channel", workshop.folder / "old"
    run("git", "clone", "--quiet", "--no-checkout", ROOT, release)
    run("git", "-C", release, "checkout", "--quiet", FIRST_RELEASE)
    build_locally("--no-test", "--output-dir", channel, root=release)
    old_files = {file: file.read_bytes() for file in channel.glob(f"{HOST.platform}/*.conda")}

    def conda(verb, *arguments):
        command = [toolchain.tool("conda"), verb, "--yes", "--prefix", prefix]
        command += ["--channel", channel.as_uri(), *conda_settings.CONDA_FORGE]
        run(*command, *arguments, env=conda_settings.variables())

    def checkpoint(action):
        """Of the old API stack, whose pickles are no fixture because they hold code."""
        code = f"import released_torch as r, sys; r.{action}(sys.argv[1], 'ppo_old_stack')"
        run(*ISOLATED, prefix / "bin/python", "-c", code, tmp_path, env=user_variables(*HELPERS))

    conda("create", "python=3.11", "ray-rllib-torch", "pytest")
    checkpoint("write")
    new_module = "ray/_distro/lazy_data_types.py"
    assert not (prefix / SITE_PACKAGES / new_module).exists()

    build_locally("--no-test", "--output-dir", channel)
    conda("update", "--all")
    checkpoint("assert_opens_whole_and_resumes")
    source = (RECIPE / "src/ray-core" / new_module).read_text()
    assert (prefix / SITE_PACKAGES / new_module).read_text() == source
    # It has moved to another package.
    assert "Usage" in run(prefix / "bin/tune", "--help").stdout
    assert not list(prefix.glob("conda-meta/ray-*py311_0.json"))
    index = (channel / HOST.platform / "repodata.json").read_text()
    assert all(f.read_bytes() == old and f.name in index for f, old in old_files.items())
