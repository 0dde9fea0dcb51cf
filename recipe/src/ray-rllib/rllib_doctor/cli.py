from __future__ import annotations

import argparse
import json
import signal
import sys
from dataclasses import asdict

from . import Check, installation, machine, release, runtime, settings, worker_template


def main() -> int:
    parser = argparse.ArgumentParser(
        prog="rllib-doctor",
        description="Check this installation of RLlib by training on a private local Ray.",
    )
    parser.add_argument("--version", action="store_true", help="print Ray's version and our build")
    parser.add_argument("--json", action="store_true", help="print the report as JSON")
    parser.add_argument(
        "--timeout",
        type=float,
        default=600,
        metavar="SECONDS",
        help="give up on Ray or the framework after this long (default: %(default)s)",
    )
    options = parser.parse_args()
    if options.version:
        name, is_ours = release.describe()
        print(name)
        return 0 if is_ours else 1
    signal.signal(signal.SIGTERM, signal.default_int_handler)

    checks: list[Check] = []

    def add(more: list[Check]) -> None:
        checks.extend(more)
        for check in [] if options.json else more:
            print(f"{check.status:8}{check.name:18}{check.summary}", flush=True)
            if check.fix:
                print(f"{'':26}Fix: {check.fix}")

    try:
        add(machine.checks() + installation.checks() + settings.checks())
        add(runtime.checks(installation.framework_in_use(), options.timeout))
        add([worker_template.check(checks)])
    except OSError as error:
        add([Check("ray_start", "failed", str(error), "Make /tmp writable, with some room.")])
    except KeyboardInterrupt:
        print("Interrupted.", file=sys.stderr)
        return 130

    healthy = all(check.status != "failed" for check in checks)
    if options.json:
        print(json.dumps({"ok": healthy, "checks": list(map(asdict, checks))}, indent=2))
    else:
        print("\nRLlib works here." if healthy else "\nRLlib does not work here yet.")
    return 0 if healthy else 1
