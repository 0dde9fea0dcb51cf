"""Builds the recipe's packages when a bundle names one that the channel lacks."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

from conda.models.match_spec import MatchSpec

from ..artifacts import recipe_files
from ..artifacts.packages import name_of
from ..bootstrap import configs, origins
from ..bootstrap.errors import FeedstockError
from ..bootstrap.process import Log
from ..build import cli as build_cli
from ..build import steps as build_steps
from .request import Request


def _in_channel(spec: str, request: Request, channel: Path) -> bool:
    index = channel / request.platform / "repodata.json"
    try:
        listed = json.loads(index.read_bytes()) if index.exists() else {}
    except ValueError:
        raise FeedstockError(f"{index} is damaged. Delete it, and run this again.") from None
    python = f"py{request.python.replace('.', '')}_"
    records: dict[str, dict[str, Any]] = listed.get("packages.conda", {})
    return any(
        python in record["build"]
        and MatchSpec(spec).match(record)
        and index.with_name(file).exists()
        for file, record in records.items()
    )


def lacking(request: Request, channel: Path) -> list[str]:
    """The specs that only a build can supply. conda-forge has other packages of these names."""
    specs = [spec for spec in request.specs if name_of(spec).startswith("ray-")]
    specs = [spec for spec in specs if not _in_channel(spec, request, channel)]
    if not specs:
        return []
    outputs = recipe_files.render(request.config)
    for spec in specs:
        output = outputs.get(name_of(spec))
        if output is None:
            _refuse_if_built_for_another_python(name_of(spec), request)
        elif (version := MatchSpec(spec).version) and not version.match(output.version()):
            raise FeedstockError(
                f"{channel} has no '{spec}', and the recipe builds {output.version()}. "
                "Drop the version, or give --channel a folder that has it."
            )
    return [spec for spec in specs if name_of(spec) in outputs]


def _refuse_if_built_for_another_python(name: str, request: Request) -> None:
    usual = configs.find(request.platform, configs.DEFAULT_PYTHON)
    if usual != request.config and name in recipe_files.render(usual):
        raise FeedstockError(
            f"{name} is not built for Python {request.python}. Choose an older one with --python."
        )


def provide(request: Request, channel: Path, no_test: bool, log: Log) -> None:
    if specs := lacking(request, channel):
        log.note(f"{channel} lacks {', '.join(specs)} for {request.config}, so it is built first.")
        arguments = [f"--output-dir={channel}", *(["--no-test"] if no_test else [])]
        chosen = [request.config]
        build_steps.run(
            chosen, origins.choose(None, None, chosen), build_cli.parser().parse_args(arguments)
        )
        print()
