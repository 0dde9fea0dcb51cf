"""The toolchain's locks, and whom its installers ask."""

import json
import platform
import re
import sys

import pytest
from support import refusing_server, run

from feedstock import ROOT
from feedstock.bootstrap import conda_settings, configs, locks, toolchain
from feedstock.bootstrap.errors import FeedstockError
from feedstock.bootstrap.process import Log

BOOTSTRAP = ROOT / "feedstock/bootstrap/fetch_micromamba.py"


@pytest.mark.parametrize("file", sorted(locks.FOLDER.iterdir()), ids=lambda file: file.stem)
def test_a_lock_is_current_and_holds_hashes_and_no_address(file):
    name, _, host = file.stem.partition("-")
    pinned = locks.pinned(name, toolchain.LOCKED[name], host)
    assert all(re.fullmatch(r"[\w.-]+=[\w.!+]+=[\w.]+\[sha256=[0-9a-f]{64}\]", s) for s in pinned)
    for wanted in toolchain.LOCKED[name]:
        assert any(spec.startswith(wanted) for spec in pinned), wanted


def test_a_builder_gets_no_linter_or_test_tool():
    names = {
        s.partition("=")[0] for s in locks.pinned("builder", toolchain.BUILD_TOOLS, "linux-64")
    }
    assert "conda-build" in names
    assert not names & {"mypy", "ruff", "pytest", "conda-smithy", "shellcheck", "actionlint", "uv"}


def test_another_hash_is_refused(tmp_path):
    (tmp_path / "conda-meta").mkdir()
    (tmp_path / "conda-meta/tool-1-0.json").write_text(json.dumps({"sha256": "ab"}))
    locks.verify(tmp_path, ["tool=1=0[sha256=ab]"])
    with pytest.raises(FeedstockError, match="tool=1=0 does not have the hash"):
        locks.verify(tmp_path, ["tool=1=0[sha256=cd]"])


@pytest.mark.parametrize("client", ["micromamba", "rattler"])
@pytest.mark.parametrize(
    ("file", "settings"),
    [
        (".condarc", "channel_alias: {0}"),
        (".condarc", "custom_channels: {{conda-forge: '{0}'}}"),
        ("elsewhere.yaml", "channel_alias: {0}"),
        # Nothing listens on port 9, so only the proxy can have been asked.
        (".condarc", "channel_alias: http://127.0.0.1:9\nproxy_servers: {{http: '{0}'}}"),
    ],
)
def test_the_users_mirror_and_proxy_are_asked(tmp_path, monkeypatch, client, file, settings):
    micromamba = toolchain.tool("micromamba")
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("RAY_FEEDSTOCK_CACHE", str(tmp_path / "cache"))
    for name in ("CONDARC", "no_proxy", "NO_PROXY", "http_proxy", "HTTP_PROXY"):
        monkeypatch.delenv(name, raising=False)
    if file != ".condarc":
        monkeypatch.setenv("CONDARC", str(tmp_path / file))
    with refusing_server() as (address, asked):
        (tmp_path / file).write_text(settings.format(address))
        if client == "micromamba":
            command = [micromamba, "create", "--dry-run", "-n", "x", *conda_settings.CONDA_FORGE]
            command += ["zlib"]
        else:
            command = [sys.executable, "-I", BOOTSTRAP, tmp_path / "env", tmp_path / "cache"]
            command += ["zlib", configs.host_platform()]
        assert run(*command, env=conda_settings.mamba_variables(), check=False).returncode
    # A client asks for both at once, and gives up at the first refusal.
    wanted = rf"/conda-forge/({configs.host_platform()}|noarch)/"
    assert any(re.search(wanted, path) for path in asked), asked


@pytest.mark.parametrize("client", ["conda", "micromamba"])
def test_an_intel_conda_on_apple_silicon_installs_for_arm(tmp_path, monkeypatch, client):
    """Python answers as under Rosetta. The clients are real, and were told to be Intel's."""
    monkeypatch.setattr(platform, "system", lambda: "Darwin")
    monkeypatch.setattr(platform, "machine", lambda: "x86_64")
    monkeypatch.setattr(platform, "version", lambda: "Darwin Kernel 24.1.0: RELEASE_ARM64_T8112")
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("RAY_FEEDSTOCK_CACHE", str(tmp_path / "cache"))
    monkeypatch.delenv("CONDARC", raising=False)
    with refusing_server() as (address, asked):
        (tmp_path / ".condarc").write_text(f"channel_alias: {address}\nsubdir: osx-64")
        with pytest.raises(FeedstockError):
            toolchain._create(
                toolchain.tool(client), tmp_path / "env", ["x"], Log(tmp_path / "log")
            )
    assert set(re.findall(r"/(osx-\w+)/", " ".join(asked))) == {"osx-arm64"}

    monkeypatch.setattr(platform, "version", lambda: "Darwin Kernel 24.1.0: RELEASE_X86_64")
    assert configs.host_platform() == "osx-64"
