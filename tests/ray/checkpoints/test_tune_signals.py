"""Signals that reach a real Tune run's whole process group."""

import json
import os
import signal
import subprocess
import sys

import psutil
import pytest
from marks import slow_with_tensorflow
from small_runs import ON_A_BUSY_MACHINE, eventually

pytestmark = pytest.mark.environments("torch", "tf")

DEFAULT_STACK = "default"
only_on_linux = pytest.mark.only_on("linux", reason="Elsewhere the cluster shares the group.")


def run(folder, stack, *stages):
    """Returns the exit status and the rows of result.json."""
    code = f"from scenarios.signalled_run import main; main{(str(folder), stack, *stages)}"
    ended = subprocess.run(
        [sys.executable, "-c", code],
        env={**os.environ, **ON_A_BUSY_MACHINE},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=280,
    )
    assert "finally ran" in ended.stdout, ended.stdout[-4000:]
    assert ended.returncode in (0, signal.SIGTERM), ended.stdout[-4000:]
    lines = [line for log in folder.glob("run/*/result.json") for line in log.open()]
    return ended.returncode, list(map(json.loads, lines))


def assert_one_run(rows):
    counts = list(range(1, len(rows) + 1))
    assert [row["training_iteration"] for row in rows] == counts
    assert [row["num_env_steps_sampled_lifetime"] for row in rows] == [80 * n for n in counts]


@only_on_linux
@slow_with_tensorflow
def test_a_trial_is_saved_when_sigterm_reaches_the_whole_group(tmp_path):
    status, rows = run(tmp_path, DEFAULT_STACK, "sigterm")
    assert status == signal.SIGTERM
    assert len(rows) >= 2 and list(tmp_path.glob("run/*/resume_*")), "The trial was not saved"
    assert_one_run(rows)


@only_on_linux
@pytest.mark.slow
@pytest.mark.parametrize("stack", [DEFAULT_STACK, "old"])
def test_a_trial_resumes_after_ctrl_c_and_after_sigterm(stack, tmp_path):
    status, before = run(tmp_path, stack, "ctrl-c", "sigterm")
    assert status == signal.SIGTERM and len(before) >= 4
    status, rows = run(tmp_path, stack, "end")
    assert status == 0 and len(rows) == 7 and rows[: len(before)] == before
    assert len({row["pid"] for row in before}) == 2
    assert_one_run(rows)


@pytest.mark.slow
def test_a_run_resumes_after_sigterm_to_every_process(tmp_path):
    assert run(tmp_path, DEFAULT_STACK, "systemd")[0] == signal.SIGTERM
    status, rows = run(tmp_path, DEFAULT_STACK, "end")
    assert status == 0 and len(rows) == 7
    assert_one_run(rows)


@only_on_linux
def test_a_cluster_outlives_sigterm_to_the_group_but_not_its_program():
    code = """if True:
        import os, signal, psutil, ray
        ray.init(num_cpus=1, include_dashboard=False, object_store_memory=100 << 20)
        own = psutil.Process().children()
        print("shared", [it.pid for it in own if os.getpgid(it.pid) == os.getpid()], flush=True)
        signal.signal(signal.SIGTERM, lambda *_: None)
        os.killpg(0, signal.SIGTERM)
        assert ray.get(ray.remote(lambda: 7).remote(), timeout=60) == 7
        print("all", *[it.pid for it in own], flush=True)
        os.killpg(0, signal.SIGKILL)
    """
    environment = {**os.environ, **ON_A_BUSY_MACHINE}
    with subprocess.Popen(
        [sys.executable, "-c", code], env=environment, stdout=subprocess.PIPE, process_group=0
    ) as program:
        try:
            lines = (
                line.split() for line in program.stdout if line.startswith((b"shared", b"all"))
            )
            assert next(lines) == [b"shared", b"[]"], "The cluster is in the program's group"
            numbers = set(map(int, next(lines)[1:]))
        finally:
            os.killpg(program.pid, signal.SIGKILL)

    def are_gone():
        running = psutil.process_iter(["status"])
        return not numbers & {it.pid for it in running if it.info["status"] != psutil.STATUS_ZOMBIE}

    eventually(are_gone)
