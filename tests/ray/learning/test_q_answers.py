"""DQN, SAC and TQC on their defaults, with the rewards and the bounds that real tasks have."""

import pytest
from demonstrations import OLD_MODE
from scenarios import known_answers
from scenarios.cells import Cell

pytestmark = pytest.mark.environments("torch", "tf")

MODE = "new" if known_answers.torch else "tf2"
HUGE, TINY = "huge-rewards", "tiny-rewards"
CELLS = [
    Cell(MODE, "DQN", "gamble"),
    Cell(MODE, "DQN", "time-limit", (HUGE,)),
    Cell(MODE, "SAC", "gamble"),
    Cell(OLD_MODE, "SAC", "time-limit", (HUGE,)),
]
if known_answers.torch:
    CELLS += [
        Cell("new", "DQN", "gamble", (HUGE,)),
        Cell("new", "DQN", "gamble", (TINY,)),
        Cell("new", "DQN", "time-limit", (TINY,)),
        Cell("new", "DQN", "rare-loss"),
        Cell("new", "DQN", "rare-loss", ("priorities",)),
        Cell("new", "SAC", "gamble", (HUGE,)),
        Cell("new", "SAC", "time-limit", (HUGE,)),
        Cell("new", "SAC", "choice", (HUGE, "wide-box")),
        Cell("new", "SAC", "choice", (TINY,)),
        Cell("new", "TQC", "gamble"),
        Cell("new", "TQC", "time-limit", (HUGE,)),
    ]
IN_CI = ("new-DQN-gamble-huge-rewards",)


@pytest.mark.usefixtures("patient_ray")
@pytest.mark.parametrize(
    "cell",
    [cell if str(cell) in IN_CI else pytest.param(cell, marks=pytest.mark.slow) for cell in CELLS],
    ids=str,
)
def test_it_learns_the_answer(cell):
    # The temperature has far to fall before it is small beside tiny rewards.
    is_long = cell.algorithm == "SAC" and TINY in cell.options
    known_answers.check(cell, rounds=60 if is_long else known_answers.ROUNDS)
