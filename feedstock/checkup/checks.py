"""Which tests of tests/ray/ make up each check."""

from __future__ import annotations

import re
from pathlib import Path

from .. import ROOT

TESTS = ROOT / "tests" / "ray"
USUAL = "not slow"

# Each file, with an expression for pytest's -k, which sees markers as well as names.
# The GPU comes last, because a broken one can end the process.
CHECKS = {
    "Known answers": {
        "learning/test_exact_critics.py": USUAL,
        "learning/test_known_answers.py": f"{USUAL} or -PPO-time-limit]",
    },
    "Saving and restoring": {
        "learning/test_promise.py": "essential",
        "checkpoints/test_whole_checkpoints.py": "was_saved_alone_and_cut or stale_files",
        "checkpoints/test_stored_buffer.py": "comes_back_whole",
        "checkpoints/test_stored_buffer_on_the_old_stack.py": "comes_back_whole",
        "checkpoints/test_torch_checkpoints.py": "released_checkpoints or keeps_its_temperature",
        "tf/test_tf_checkpoints.py": "keeps_its_moments",
        "tf/test_tf_released.py": "test_from_checkpoint",
    },
    "Fast paths": {
        "speed/test_shortcuts.py": USUAL,
        "speed/test_replay.py": USUAL,
        "speed/test_unusual_modules.py": "changes_together and not slow",
        "tf/test_tf_shortcuts.py": USUAL,
    },
    "Forking": {"speed/test_forked_runners.py": USUAL},
    "Export": {
        "export/test_exported_actions.py": "essential",
        "export/test_released_third.py": USUAL,
    },
    "GPU": {"learning/test_gpu_answers.py": "test_"},
}


def environments_of(file: Path) -> list[str]:
    """Those in which a test file runs, as its `environments` marker says."""
    (names,) = re.findall(r"pytest\.mark\.environments\((.+?)\)", file.read_text())
    return re.findall(r"\w+", names)


def files_for(environments: set[str]) -> list[str]:
    listed = (file for files in CHECKS.values() for file in files)
    return [file for file in listed if environments & set(environments_of(TESTS / file))]


def processes(files: list[str]) -> list[list[str]]:
    """The files of each run of pytest. They share one if they can, as RLlib is slow to import."""
    alone = [file for file in files if "pytest.mark.own_process" in (TESTS / file).read_text()]
    return [[file for file in files if file not in alone], *([file] for file in alone)]


def expression(files: list[str], users: str | None) -> str:
    """What -k must say to choose the tests of these files, within the user's own choice."""
    wanted = {file: tests for check in CHECKS.values() for file, tests in check.items()}
    ours = " or ".join(f"({Path(file).name} and ({wanted[file]}))" for file in files)
    return f"({ours}) and ({users})" if users else ours
