"""The known answers that only recordings have: made by a user or by RLlib, in real units."""

import pytest
from demonstrations import MODES
from scenarios import known_answers
from scenarios.cells import Cell

pytestmark = [pytest.mark.environments("torch", "tf"), pytest.mark.usefixtures("patient_ray")]

IN_CI = ("new-MARWIL-delayed-huge-rewards", "tf2-MARWIL-choice-by-rllib")


def cells(mode):
    yield Cell(mode, "BC", "choice", ("wide-box",))
    for option in ("tiny-rewards", "huge-rewards"):
        yield Cell(mode, "MARWIL", "delayed", (option,))
    for task in ("choice", "time-limit"):
        yield Cell(mode, "MARWIL", task, ("by-rllib",))
    for name in ("CQL", "IQL") if mode == "new" else ("CQL",):
        yield Cell(mode, name, "choice", ("wide-box",))
        yield Cell(mode, name, "choice", ("wide-box", "by-rllib"))
    if mode == "new":
        yield from (Cell(mode, name, "memory") for name in ("BC", "MARWIL"))
        yield Cell(mode, "MARWIL", "true-end")


def marked(cell):
    return pytest.param(cell, marks=[] if str(cell) in IN_CI else pytest.mark.slow)


@pytest.mark.parametrize("cell", list(map(marked, cells(MODES[0]))), ids=str)
def test_it_learns_the_answer_from_a_recording(cell):
    known_answers.check(cell)
