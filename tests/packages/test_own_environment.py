"""Every command and program of docs/own-environment.md."""

import re

import pytest
from support import HOST, ISOLATED, run, user_variables

from feedstock import ROOT
from feedstock.bootstrap.process import remove

PAGE = (ROOT / "docs/own-environment.md").read_text()
ASK_TENSORBOARD = """
import time, urllib.request
for _ in range(60):
    time.sleep(1)
    try:
        tags = urllib.request.urlopen("http://127.0.0.1:6006/data/plugin/scalars/tags").read()
    except OSError:
        continue
    if b"episode_return_mean" in tags:
        raise SystemExit(print(tags.decode()))
"""


@pytest.mark.slow
def test_the_page(workshop, host_build, tmp_path, request):
    request.addfinalizer(lambda: remove(tmp_path))
    workshop.installer(HOST).create(tmp_path / "rllib", ["python=3.11", "ray-rllib-torch", "pip"])
    for name, code in re.findall(r"(?s)```python\n# (\S+)\n(.*?)```", PAGE):
        (tmp_path / name).write_text(code)
    (tmp_path / "ask.py").write_text(ASK_TENSORBOARD)
    printed = ""
    for line in "".join(re.findall(r"(?s)```sh\n(.*?)```", PAGE)).splitlines():
        offline = [] if "/pip " in line else ISOLATED
        if "--logdir" in line:
            line += " & ./rllib/bin/python ask.py; kill $!"
        variables = user_variables(no_proxy="127.0.0.1") if offline else user_variables()
        printed += run(*offline, "sh", "-c", line, cwd=tmp_path, env=variables).stdout

    assert (
        f"gymnasium=={re.search(r'Gymnasium ([0-9.]+),', PAGE)[1]}"
        in (tmp_path / "pins.txt").read_text()
    )
    assert re.search(r"The return is `(.+?)`", PAGE)[1] in printed
    assert "Iteration 4\n" in printed
    earned = re.search(r"My own loop earned (\S+)", printed)[1]
    assert f"Episode 1: return {earned} in" in printed and float(earned) > 10
    assert "Episode 10: return" in printed and printed.count("Mean return") == 4
    assert (tmp_path / "team.gif").read_bytes().startswith(b"GIF8")
