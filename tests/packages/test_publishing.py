"""A team installs from the channel over HTTP, far from the checkout, and trains."""

import re
import shutil
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
from support import ISOLATED, run, user_variables

from feedstock import ROOT
from feedstock.bootstrap import conda_settings, toolchain

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def url(workshop, host_build):
    handler = partial(SimpleHTTPRequestHandler, directory=workshop.channel)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def with_conda_client(client, url, folder):
    """A bare install, with the channels set up as docs/installing.md says."""
    (folder / "condarc").write_text(
        f"channels: [{url}, conda-forge]\nchannel_priority: strict\nregister_envs: false\n"
    )
    variables = (
        conda_settings.variables() if client == "conda" else conda_settings.mamba_variables()
    )
    variables["CONDARC"] = str(folder / "condarc")
    create = [toolchain.tool(client), "create", "--yes", "--prefix", folder / "env"]
    run(*create, "python=3.11", "ray-rllib-torch", env=variables, cwd=folder)
    return folder / "env"


def with_pixi(_, url, folder):
    pixi = toolchain.environment("pixi", ["pixi"]) / "bin" / "pixi"
    variables = user_variables(PIXI_CACHE_DIR=str(conda_settings.cache() / "pkgs" / "pixi"))
    variables.update(PIXI_HOME=str(folder / "pixi" / "home"), PIXI_TLS_ROOT_CERTS="system")
    run(pixi, "init", "--channel", url, "--channel", "conda-forge", cwd=folder, env=variables)
    run(pixi, "add", "python=3.11", "ray-rllib-torch", cwd=folder, env=variables)
    return folder / ".pixi" / "envs" / "default"


@pytest.mark.parametrize(
    ("client", "install"),
    [("micromamba", with_conda_client), ("conda", with_conda_client), ("pixi", with_pixi)],
)
def test_install_and_run_the_readme(url, tmp_path, client, install):
    prefix = install(client, url, tmp_path)
    assert url in next(prefix.glob("conda-meta/ray-core-*.json")).read_text()
    code = re.search(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)[1]
    python = prefix / "bin" / "python"
    printed = run(*ISOLATED, python, "-c", code, cwd=tmp_path, env=user_variables()).stdout
    shutil.rmtree(prefix)
    assert len(re.findall(r"^\d+\.\d+$", printed, re.MULTILINE)) >= 2, printed
