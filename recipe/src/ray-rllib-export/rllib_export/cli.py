"""The rllib-export command."""

from __future__ import annotations

import argparse
import dataclasses
import json

from rllib_evaluate import command

from . import export


def parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="rllib-export",
        description="Write one ONNX file that takes raw observations and gives the action that "
        "RLlib would send with explore=False. It runs with onnxruntime alone.",
        epilog=command.TRUST,
    )
    add = parser.add_argument
    add("checkpoint", metavar="CHECKPOINT", help="also the folder of a trial or a sweep")
    add("file", metavar="POLICY.onnx", help="the file to write")
    add("--float32", action="store_true", help="leave no float64 in the file, inputs included")
    add("--env", metavar="ID", help="also check the file over episodes of this environment")
    command.add_choices(parser)
    return parser


def main() -> int:
    options = vars(parser().parse_args())
    as_json = options.pop("json")

    def work() -> str:
        report = export(**options)
        return json.dumps(dataclasses.asdict(report), indent=2) if as_json else str(report)

    return command.run(work)
