"""Programs that the builder runs: how they end, and what the user sees meanwhile."""

import os
import pty
import signal
import subprocess
import sys

import psutil
import pytest
from support import run

from feedstock import ROOT
from feedstock.bootstrap import progress
from feedstock.bootstrap.process import CommandFailed, Log

BUILDER = """
import sys
from pathlib import Path
from feedstock.bootstrap import errors, process
log = process.Log(Path(sys.argv[1]))
log.progress.total = 2
log.step("Sleeping")
errors.exit_with(lambda: log.run("It", ["sh", "-c", sys.argv[2]], progress="pid") and 0)
"""


@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT", "SIGKILL"])
def test_no_program_outlives_the_builder(tmp_path, name):
    number = signal.Signals[name]
    with subprocess.Popen(
        [sys.executable, "-c", BUILDER, tmp_path / "log", "sleep 100 & echo pid $!; wait"],
        cwd=ROOT,
        stdout=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: name == "SIGKILL" or signal.signal(number, signal.SIG_DFL),
    ) as builder:
        pid = int(next(line for line in builder.stdout if "pid" in line).split()[-1])
        grandchild = psutil.Process(pid)
        builder.send_signal(number)
        assert builder.wait() == (-9 if name == "SIGKILL" else 130)
    _, alive = psutil.wait_procs([grandchild], timeout=20)
    assert not [process for process in alive if process.status() != psutil.STATUS_ZOMBIE]


def test_nohup_is_respected(tmp_path):
    command = [sys.executable, "-c", BUILDER, tmp_path / "log", "kill -HUP $PPID; echo pid done"]
    assert "pid done" in run("nohup", *command, cwd=ROOT).stdout


@pytest.mark.parametrize(
    ("script", "message"),
    [
        ("kill -SEGV $$", "ended by SIGSEGV"),
        ("echo working; kill -KILL $$", "SIGKILL. Memory may have run out"),
        ("exit 3", "printed nothing, and exited with 3"),
    ],
)
def test_a_silent_failure_is_explained(tmp_path, script, message):
    with pytest.raises(CommandFailed, match=message):
        Log(tmp_path / "log").run("It", ["sh", "-c", script])


def test_without_a_network_the_caches_are_tried(tmp_path):
    script = '[ "$CONDA_OFFLINE" = true ] && cat "$0" || { echo CondaHTTPError; exit 1; }'
    command, log = ["sh", "-c", script, tmp_path / "cached"], Log(tmp_path / "log")
    with pytest.raises(CommandFailed, match="network is unreachable"):
        log.run("It", command, os.environ, retry_offline=True)
    (tmp_path / "cached").write_text("built")
    assert log.run("It", command, os.environ, retry_offline=True) == "built"


def test_a_long_step_is_never_silent(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(progress, "QUIET_SECONDS", 0.05)
    log = Log(tmp_path / "log")
    log.progress.total = 3
    log.step("Waiting")
    log.run("It", ["sleep", "0.5"])
    assert " 1/3] Waiting...\n" in capsys.readouterr().out


def test_a_terminal_gets_one_line_that_counts(tmp_path):
    ours, theirs = pty.openpty()
    command = [sys.executable, "-c", BUILDER, tmp_path / "log", "sleep 2.5"]
    subprocess.run(command, cwd=ROOT, stdout=theirs, env={**os.environ, "TERM": "xterm"})
    os.close(theirs)
    shown = os.read(ours, 4096).decode()
    os.close(ours)
    assert shown.count("\n") == 1
    assert " 1/2] Sleeping...\r" in shown
