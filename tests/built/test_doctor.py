"""rllib-doctor after pip has changed the environment. More is in tests/installed/."""

import json
import shutil

import pytest
from support import ISOLATED, LINUX, pinned_wheel, run, user_variables


def failures(prefix):
    command = [*ISOLATED, prefix / "bin" / "rllib-doctor", "--json"]
    result = run(*command, check=False, env=user_variables())
    assert result.returncode == 1, result.stdout
    checks = json.loads(result.stdout)["checks"]
    return {check["name"]: check["fix"] for check in checks if check["status"] == "failed"}


@pytest.mark.slow
def test_reports_pips_ray_over_ours_and_then_no_ray_at_all(workshop, linux_build):
    prefix = workshop.environment("pip-over-ours", "ray-rllib", "pip")
    pip = [prefix / "bin" / "python", "-m", "pip"]
    try:
        run(*pip, "install", "--force-reinstall", "--no-deps", "--no-compile", pinned_wheel(LINUX))
        over_ours = failures(prefix)
        run(*pip, "uninstall", "--yes", "ray")
        removed = failures(prefix)
    finally:
        shutil.rmtree(prefix)
    assert over_ours.keys() == {"ray_package", "flavour"}
    assert "pip uninstall ray" in over_ours["ray_package"]
    assert "--force-reinstall ray-core" in removed["ray_package"]
