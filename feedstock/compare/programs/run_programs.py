"""run_programs.py SIDE JOB...: writes what each job notes to SIDE/JOB.json.

A job is a program, a checkpoint to write, or CHECKPOINT@WRITER to open another side's.
"""

import faulthandler
import importlib
import json
import os
import sys
import traceback
from pathlib import Path

import catalogue

if os.environ["RLLIB_FRAMEWORK"] == "tf":
    import tensorflow  # noqa: F401  Otherwise stock RLlib switches to TensorFlow 1's ways.

import checkpoints
import new_stack
from facts import Facts

LIMIT_SECONDS = 600


def function(entry):
    path, *arguments = entry
    module, name = path.split(".")
    return lambda *first: getattr(importlib.import_module(module), name)(*first, *arguments)


def run(side, job, facts):
    name, _, writer = job.partition("@")
    folder = Path(writer or side, name).resolve()
    new_stack.keep_own_defaults = name in catalogue.CHECKPOINTS
    if writer:
        checkpoints.read(facts, folder)
    elif name in catalogue.CHECKPOINTS:
        checkpoints.write(facts, function(catalogue.CHECKPOINTS[name])(), folder)
    else:
        function(catalogue.PROGRAMS[name])(facts)


def main(side, *jobs):
    Path(side).mkdir(exist_ok=True)
    for job in jobs:
        faulthandler.dump_traceback_later(LIMIT_SECONDS, exit=True)
        facts = Facts()
        try:
            run(side, job, facts)
        except Exception as error:
            traceback.print_exc()
            facts["error"] = f"{type(error).__name__}: {str(error).strip()[-200:]}"
        Path(side, f"{job}.json").write_text(json.dumps(facts))
        print(f"\nRan {job} on {side}", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
