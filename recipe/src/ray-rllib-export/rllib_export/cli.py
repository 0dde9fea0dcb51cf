"""The rllib-export command."""

from __future__ import annotations

import argparse
import contextlib
import dataclasses
import json
import os
import sys
import warnings

from . import ExportError, export


def parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="rllib-export",
        description="Write one ONNX file that takes raw observations and gives the action that "
        "RLlib would send with explore=False. It runs with onnxruntime alone.",
        epilog="A checkpoint is a pickle, and opening it runs code. Export only one that you "
        "trust as you would a program.",
    )
    add = parser.add_argument
    add("checkpoint", metavar="CHECKPOINT", help="an algorithm's checkpoint, or a trial's folder")
    add("file", metavar="POLICY.onnx", help="the file to write")
    add("--policy", metavar="ID", help="which policy, if there are several")
    add("--agent", metavar="ID", help="which agent, if a policy's agents have filters of their own")
    add(
        "--import",
        dest="imports",
        metavar="MODULE",
        action="append",
        default=[],
        help="import this module or Python file first; may be repeated",
    )
    add("--json", action="store_true", help="print the report as JSON")
    return parser


def main() -> int:
    options = parser().parse_args()
    # Where the user's environment and model most often are.
    sys.path.append(os.getcwd())
    os.environ["RAY_ENABLE_AUTO_CONNECT"] = "0"
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    warnings.simplefilter("ignore", DeprecationWarning)
    try:
        with contextlib.redirect_stdout(sys.stderr):
            report = export(
                options.checkpoint,
                options.file,
                policy=options.policy,
                agent=options.agent,
                imports=options.imports,
            )
    except ExportError as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    print(json.dumps(dataclasses.asdict(report), indent=2) if options.json else report)
    return 0
