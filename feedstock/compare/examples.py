"""Ray's own examples for RLlib and Tune, each run until it has made an update."""

from __future__ import annotations

import re
import tempfile
import zipfile
from pathlib import Path

from ..artifacts import recipe_files
from ..bootstrap import conda_settings
from .sides import CONFIG, OURS, STOCK, Sides
from .verdicts import Verdict

# Without --all: one of the new API stack under Tune, and one of Tune alone.
QUICK = ("rllib.examples.algorithms.vpg_custom_algorithm", "tune.examples.tune_basic_example")
PASSES, LEFT_OUT = "passes", "left out, as stock Ray fails here: "


def listed() -> list[str]:
    """The wheel's files that are programs, by their module's name below `ray`."""
    wheel = recipe_files.pinned_wheels(CONFIG)[0]
    with zipfile.ZipFile(wheel.fetch(conda_settings.cache(), wheel.pin())) as archive:
        return sorted(
            name.removeprefix("ray/").removesuffix(".py").replace("/", ".")
            for name in archive.namelist()
            if re.fullmatch(r"ray/(rllib|tune)/\w*examples/.*\.py", name)
            and re.search(rb"(?m)^if __name__ == .__main__.:", archive.read(name))
        )


def _failure(sides: Sides, flavour: str, side: str, name: str, *options: str) -> str:
    with tempfile.TemporaryDirectory() as folder:
        command = [*sides.command(flavour, side, "run_example.py"), f"ray.{name}", *options]
        output = sides.log.run(f"The example {name}", command, cwd=Path(folder))
    return output.rpartition("OUTCOME")[2].strip()


def run(sides: Sides, name: str) -> Verdict:
    """Stock Ray runs only where we fail, as only then does its answer matter."""
    flavour = "torch"
    options: list[str] = []
    while ours := _failure(sides, flavour, OURS, name, *options):
        if not (stock := _failure(sides, flavour, STOCK, name, *options)):
            return Verdict(name, "FAILS, and stock Ray passes", [ours])
        if flavour == "torch" and re.search("(?i)tensorflow|keras|TFStub", ours + stock):
            flavour = "tf"
        elif not options and "new API stack" in stock:
            options = ["--old-api-stack"]
        else:
            return Verdict(name, LEFT_OUT + stock[:110])
    return Verdict(name, PASSES)
