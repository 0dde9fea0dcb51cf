"""The first step of every command, on a Debian with no conda, pip or python3-venv."""

import os
import shutil
import sys

import pytest
from support import run, user_variables

from feedstock import ROOT

FETCH = """
import sys
sys.modules["ensurepip"] = sys.modules["pip"] = None
from feedstock.bootstrap import toolchain
print(toolchain.micromamba())
"""


def test_micromamba_is_fetched_without_root(tmp_path):
    if not shutil.which("apt-get"):
        pytest.skip("only Debian and Ubuntu split Python in this way")
    run(sys.executable, "-m", "venv", "--without-pip", tmp_path / "bare")
    variables = user_variables(PATH=os.defpath, RAY_FEEDSTOCK_CACHE=str(tmp_path / "cache"))
    user = ["unshare", "--map-user=1000", "--map-group=1000"] if os.geteuid() == 0 else []
    printed = run(*user, tmp_path / "bare/bin/python", "-c", FETCH, cwd=ROOT, env=variables).stdout
    assert "apt-get download" in (tmp_path / "cache/logs/micromamba.log").read_text()
    assert run(printed.splitlines()[-1], "--version").stdout.startswith("2.")
