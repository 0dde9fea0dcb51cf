"""rllib-doctor, in environments that are broken on purpose."""

import os
import subprocess
import sys
import tempfile

import pytest
from doctoring import DOCTOR, doctor, failed
from rllib_doctor import installation, settings
from scenarios.processes import run_python

pytestmark = pytest.mark.environments("torch")

# Runs the doctor beside a cluster, then looks for anything that it left or disturbed.
BESIDE_A_CLUSTER = """
    import os, subprocess, sys
    from pathlib import Path
    import ray

    def traces():
        processes = [p for p in Path("/proc").glob("[0-9]*/stat") if ") Z " not in p.read_text()]
        files = [p for p in Path.home().rglob("*") if "/ray/session_" not in str(p)]
        return {*processes, *files, *Path.cwd().iterdir()}

    os.environ["RAY_ADDRESS"] = ray.init(num_cpus=0).address_info["gcs_address"]
    before = traces()
    subprocess.run([sys.argv[1]], check=True)
    assert not traces() - before, traces() - before
    assert len(ray._private.state.jobs()) == 1
"""

# In one process, because the id of the process is part of a socket's path.
JUDGE_AND_START = """
from rllib_doctor import settings
print("failed:", *(check.name for check in settings.checks() if check.status == "failed"), ".")
import ray
ray.init(num_cpus=0, include_dashboard=False, object_store_memory=100 << 20)
"""


@pytest.mark.slow
@pytest.mark.only_on("linux", reason="It reads /proc.")
def test_leaves_a_running_cluster_alone_and_nothing_behind(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    printed = run_python(BESIDE_A_CLUSTER, str(DOCTOR))
    assert "ray-rllib-torch" in printed
    assert "from RAY_ADDRESS" in printed
    assert "RLlib works here." in printed


def judge_and_start(first="", **variables):
    """What the doctor finds wrong with the settings, and whether ray.init() works."""
    command = [sys.executable, "-u", "-c", first + JUDGE_AND_START]
    run = subprocess.run(command, env={**os.environ, **variables}, capture_output=True, text=True)
    return run.stdout.partition("failed:")[2].partition(".")[0].split(), run.returncode == 0


@pytest.mark.parametrize(("length", "verdict"), [(46, ([], True)), (47, (["temp_folder"], False))])
@pytest.mark.only_on("linux", reason="A Mac's sockets have shorter paths.")
def test_agrees_with_ray_on_the_longest_temp_folder(length, verdict):
    """`length` counts the folder's path and the process id together."""
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        room = f"{length} - len(str(os.getpid()))"
        lengthen = f"import os; os.environ['RAY_TMPDIR'] = '{folder}/'.ljust({room}, 'x')"
        assert judge_and_start(lengthen) == verdict


@pytest.mark.parametrize(
    ("variables", "findings"),
    [
        # Nobody can write below a file, not even root.
        ({"HOME": f"{__file__}/home"}, ["home_folder", "token"]),
        ({"RAY_TMPDIR": "/dev/null"}, ["temp_folder"]),
        ({"RAY_AUTH_TOKEN_PATH": f"{__file__}/token"}, ["token"]),
        ({"RAY_AUTH_MODE": "off"}, ["token"]),
    ],
    ids=lambda value: next(iter(value)),
)
def test_fails_the_settings_that_ray_fails_on(variables, findings):
    assert judge_and_start(**variables) == (findings, False)


def test_notices_a_cluster_that_ray_would_join(monkeypatch, tmp_path):
    from ray._private.services import get_ray_address_from_environment
    from ray._private.utils import write_ray_address

    monkeypatch.setenv("RAY_TMPDIR", str(tmp_path))
    (tmp_path / "ray").mkdir()
    write_ray_address("127.0.0.1:9")
    assert get_ray_address_from_environment(None, None) == "127.0.0.1:9"
    assert "earlier `ray start`" in settings.checks()[-1].summary


def test_reports_a_broken_framework_a_stray_one_and_the_users_settings(tmp_path):
    (tmp_path / "torch.py").write_text("import os, signal; os.kill(os.getpid(), signal.SIGILL)")
    (tmp_path / "tensorflow.py").touch()
    checks = doctor(first_on_path=tmp_path, RAY_TMPDIR="/tmp/" + "x" * 60)
    assert failed(checks) == {"framework", "temp_folder"}
    assert "SIGILL" in checks["framework"]["summary"]
    assert f"take {tmp_path} off PYTHONPATH" in checks["second_framework"]["fix"]
    assert checks["flavour"]["data"]["flavour"] == "torch"
    assert checks["ray_start"]["status"] == "ok"


def test_reports_a_ray_that_hides_ours_and_hangs(tmp_path):
    (tmp_path / "ray").mkdir()
    (tmp_path / "ray" / "__init__.py").write_text("import time; time.sleep(600)")
    (tmp_path / "torch.py").write_text("raise ImportError('libtorch.so is gone')")
    checks = doctor("--timeout", "8", first_on_path=tmp_path)
    assert failed(checks) == {"ray_package", "framework", "ray_import"}
    assert "libtorch.so is gone" in checks["framework"]["summary"]
    assert "no end after 8 s" in checks["ray_import"]["summary"]
    assert "raise --timeout" in checks["ray_import"]["fix"]


@pytest.mark.only_on("linux", reason="A Mac has no `ulimit -v`.")
def test_blames_a_memory_limit_and_not_the_installation():
    limited = ["sh", "-c", 'ulimit -v 120000 && exec "$@"', "sh"]
    checks = doctor("--timeout", "10", launcher=limited)
    assert "framework" in failed(checks)
    for name in failed(checks):
        assert "ulimit -v unlimited" in checks[name]["fix"]
        assert "install" not in checks[name]["fix"]


def test_tells_condas_pytorch_from_pips():
    assert installation.removal("torch") == "run `conda remove pytorch`"
