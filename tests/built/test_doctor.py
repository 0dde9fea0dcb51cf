"""rllib-doctor, in environments that are broken on purpose."""

import json
import shutil

import pytest
from support import ISOLATED, LINUX, pinned_wheel, run, user_variables

SITE_PACKAGES = "lib/python3.11/site-packages"

# Runs the doctor beside a cluster, then looks for anything that it left or disturbed.
BESIDE_A_CLUSTER = """
import os, subprocess, sys
from pathlib import Path
import ray

def traces():
    processes = [p for p in Path("/proc").glob("[0-9]*/stat") if ") Z " not in p.read_text()]
    files = [p for p in Path.home().rglob("*") if "/ray/session_" not in str(p)]
    return {*processes, *files, *Path("/tmp").glob("doctor*"), *Path.cwd().iterdir()}

os.environ["RAY_ADDRESS"] = ray.init(num_cpus=0).address_info["gcs_address"]
before = traces()
subprocess.run([Path(sys.prefix, "bin/rllib-doctor")], check=True)
assert not traces() - before, traces() - before
assert len(ray._private.state.jobs()) == 1
"""


def doctor(prefix, variables, *options):
    command = [*ISOLATED, prefix / "bin" / "rllib-doctor", "--json", *options]
    result = run(*command, check=False, env=variables)
    report = json.loads(result.stdout)
    assert report["ok"] == (result.returncode == 0)
    for check in report["checks"]:
        assert bool(check["fix"]) == (check["status"] in ("failed", "warning")), check
    return {check["name"]: check for check in report["checks"]}


def failed(checks):
    return {name for name, check in checks.items() if check["status"] == "failed"}


@pytest.mark.slow
def test_leaves_a_running_cluster_alone_and_nothing_behind(torch_env, tmp_path):
    command = [*ISOLATED, torch_env / "bin" / "python", "-c", BESIDE_A_CLUSTER]
    printed = run(*command, env=user_variables(), cwd=tmp_path).stdout
    assert "ray-rllib-torch" in printed
    assert "RLlib works here." in printed


def test_compares_the_gpu_with_the_cpu(torch_env, on_a_mac):
    checks = doctor(torch_env, on_a_mac())
    assert not failed(checks)
    assert checks["gpus"]["data"] == {"ray": 1, "framework": 1}
    assert checks["train_gpu"]["data"]["difference"] < 1e-5
    assert checks["train_gpu"]["data"]["faster"] in ("CPU", "GPU")


@pytest.mark.parametrize(
    ("code", "symptom"),
    [
        ("import os, signal; os.kill(os.getpid(), signal.SIGILL)", "SIGILL"),
        ("raise ImportError('libtorch.so is gone')", "libtorch.so is gone"),
    ],
)
def test_reports_a_broken_framework_and_a_stray_one(torch_env, tmp_path, code, symptom):
    (tmp_path / "torch.py").write_text(code)
    (tmp_path / "tensorflow.py").touch()
    checks = doctor(torch_env, user_variables(tmp_path))
    assert failed(checks) == {"framework"}
    assert symptom in checks["framework"]["summary"]
    assert checks["second_framework"]["status"] == "warning"
    assert checks["ray_start"]["status"] == "ok"


def test_reports_a_ray_that_hides_ours_and_hangs(torch_env, tmp_path):
    (tmp_path / "ray").mkdir()
    (tmp_path / "ray" / "__init__.py").write_text("import time; time.sleep(600)")
    (tmp_path / "torch.py").write_text("raise ImportError")
    checks = doctor(torch_env, user_variables(tmp_path), "--timeout", "2")
    assert {"ray_package", "ray_import"} <= failed(checks)
    assert "no end after 2 s" in checks["ray_import"]["summary"]


@pytest.mark.slow
def test_reports_pips_ray_over_ours_and_no_flavour(workshop, linux_build):
    prefix = workshop.environment("pip-over-ours", "ray-rllib", "pip")
    try:
        pip = [prefix / "bin" / "python", "-m", "pip", "install", "--force-reinstall", "--no-deps"]
        run(*pip, "--no-compile", pinned_wheel(LINUX))
        checks = doctor(prefix, user_variables())
    finally:
        shutil.rmtree(prefix)
    assert failed(checks) == {"ray_package", "flavour"}
    assert "pip uninstall ray" in checks["ray_package"]["fix"]
