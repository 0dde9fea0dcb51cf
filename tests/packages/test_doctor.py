"""rllib-doctor after pip has changed the environment. More is in tests/ray/doctor/."""

import json
import os
import re
import shutil

import pytest
from support import HOST, ISOLATED, pinned_wheel, run, user_variables

from feedstock.bootstrap import conda_settings


def failures(prefix):
    command = [*ISOLATED, prefix / "bin" / "rllib-doctor", "--json"]
    result = run(*command, check=False, env=user_variables(PATH=os.defpath))
    assert result.returncode == 1, result.stdout
    checks = json.loads(result.stdout)["checks"]
    return {check["name"]: check["fix"] for check in checks if check["status"] == "failed"}


@pytest.mark.slow
def test_the_repair_after_pips_ray_runs_as_printed_with_only_micromamba(workshop, host_build):
    prefix = workshop.environment("pip-over-ours", "ray-rllib", "pip", "micromamba")
    pip = [prefix / "bin" / "python", "-m", "pip"]
    variables = {**conda_settings.mamba_variables(), "PATH": os.defpath, "MAMBA_ALWAYS_YES": "true"}
    try:
        run(*pip, "install", "--force-reinstall", "--no-deps", "--no-compile", pinned_wheel(HOST))
        over_ours = failures(prefix)
        assert over_ours.keys() == {"ray_package", "flavour"}
        uninstall, reinstall = re.findall("`(.+?)`", over_ours["ray_package"])
        run("sh", "-c", f"yes | {uninstall}", env=variables)
        assert "--force-reinstall ray-core" in failures(prefix)["ray_package"]
        run("sh", "-c", reinstall, env=variables)
        assert "ray_package" not in failures(prefix)
    finally:
        shutil.rmtree(prefix)
        prefix.with_suffix(".done").unlink()
