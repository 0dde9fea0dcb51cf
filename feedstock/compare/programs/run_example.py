"""run_example.py MODULE [OPTION]: prints OUTCOME, and then why it failed, if it did."""

import contextlib
import os
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

LIMIT_SECONDS = 300
# After any of these, it would go on for ever. The m ends the colour code of a worker's line.
HOPELESS = re.compile(
    rb"(?<=m )ModuleNotFoundError: .*|No samples returned from remote workers"
    rb"|No trial is running and no new trial has been started"
)


def outcome(*command):
    flag, log = Path("first-update").resolve(), Path("output")
    variables = {
        **os.environ,
        "FIRST_UPDATE": str(flag),
        "PYTHONPATH": f"{os.environ['PYTHONPATH']}:{Path(__file__).with_name('first_update')}",
        # The examples are written for a larger machine. Ray is not to start a worker for each.
        "RAY_OVERRIDE_RESOURCES": '{"CPU": 12}',
        "RAY_enable_worker_prestart": "0",
        "RAY_worker_register_timeout_seconds": str(LIMIT_SECONDS),
    }
    with log.open("w") as output:
        example = subprocess.Popen(
            [sys.executable, "-m", *command],
            env=variables,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
    deadline, hopeless = time.monotonic() + LIMIT_SECONDS, None
    while example.poll() is None and not flag.exists() and time.monotonic() < deadline:
        if hopeless := HOPELESS.search(log.read_bytes()):
            break
        time.sleep(0.2)
    status = example.poll()
    with contextlib.suppress(ProcessLookupError):
        os.killpg(example.pid, signal.SIGKILL)
    printed = log.read_text(errors="replace")
    print(printed[-6000:])
    errors = re.findall(r"(?m)\b(\w+(?:Error|Exception): .*|error: .*)$", printed)
    if flag.exists() or (status == 0 and not errors):
        return ""
    if hopeless:
        return hopeless[0].decode(errors="replace")
    if status is None:
        return f"no update within {LIMIT_SECONDS} s"
    causes = [error for error in errors if not re.match(r"\w+: Running the example|Actor", error)]
    return (causes or errors or [f"exit status {status}"])[-1]


if __name__ == "__main__":
    print("OUTCOME", outcome(*sys.argv[1:]))
