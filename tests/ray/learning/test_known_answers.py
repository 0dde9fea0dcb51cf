"""Every algorithm learns the exact values and the best actions of tasks that are solved by hand.

DreamerV3 would take hours, so test_exact_critics.py sets its critic by hand.
"""

import pytest
from scenarios import known_answers
from scenarios.known_answers import Cell

pytestmark = pytest.mark.environments("torch", "tf")

ONLINE = ("true-end", "time-limit", "delayed", "choice", "in-turn", "one-leaves")
SAMPLING = ("short-fragments", "envs", "remote", "lstm")
REPLAY = [("3-step",), ("7-step",), ("uniform",), ("uniform", "3-step"), ("envs",), ("remote",)]
AS_REAL_TASKS = [
    ("choice", "tiny-rewards"),
    ("choice", "wide-box"),
    ("rare-loss",),
    ("rare-loss", "huge-rewards", "wide"),
    ("gamble",),
]


def cells(mode):
    is_new = mode == "new"
    for name in ("PPO", "APPO", "IMPALA"):
        yield from (Cell(mode, name, task) for task in (*ONLINE, "memory"))
        yield Cell(mode, name, "choice", ("box",))
        yield from (Cell(mode, name, "time-limit", (option,)) for option in SAMPLING)
        yield from (Cell(mode, name, task, tuple(options)) for task, *options in AS_REAL_TASKS)
        if name == "PPO":
            yield Cell(mode, name, "time-limit", ("lambda", "short-fragments"))
            yield Cell(mode, name, "choice", ("shared",))
        elif is_new:
            yield Cell(mode, name, "time-limit", ("remote", "aggregator"))
            yield Cell(mode, name, "time-limit", ("minibatches",))
    for name in ("DQN", "SAC", "TQC") if is_new else ("DQN", "SAC"):
        yield from (Cell(mode, name, task) for task in ONLINE)
        yield from (Cell(mode, name, "time-limit", options) for options in REPLAY)
        yield Cell(mode, name, "true-end", ("3-step",))
        yield Cell(mode, name, "one-leaves", ("3-step",))
        yield Cell(mode, name, "in-turn", ("uniform", "3-step"))
    yield from (Cell(mode, "SAC", task, ("discrete",)) for task in ("time-limit", "choice"))
    if is_new:
        yield from (Cell(mode, "DQN", task, ("lstm",)) for task in ("time-limit", "memory"))
    yield from (Cell(mode, "BC", "choice", options) for options in ((), ("box",)))
    for name in ("MARWIL", "CQL", "IQL") if is_new else ("MARWIL", "CQL"):
        yield from (Cell(mode, name, task) for task in ("time-limit", "choice"))


def with_own_code(cell):
    """The old API stack's other modes share all but their losses with tf2."""
    shared = {"envs", "remote", "uniform", "7-step", "short-fragments", "box", "wide-box"}
    return cell.task in ("time-limit", "choice", "rare-loss") and not shared & set(cell.options)


if known_answers.torch:
    CELLS = [*cells("new"), *filter(with_own_code, cells("torch"))]
else:
    CELLS = [*cells("tf2"), *filter(with_own_code, cells("tf"))]
IN_CI = """
    new-PPO-memory new-APPO-time-limit new-IMPALA-one-leaves new-DQN-time-limit-7-step
    new-SAC-true-end-3-step new-BC-choice new-MARWIL-time-limit torch-IMPALA-time-limit
    tf2-PPO-choice-box tf-APPO-time-limit tf-DQN-time-limit-3-step
    new-PPO-rare-loss-huge-rewards-wide
""".split()  # noqa: SIM905
ESSENTIAL = ("new-PPO-memory", "new-DQN-time-limit-7-step", "tf2-PPO-choice-box")


def marked(cell):
    marks = [pytest.mark.essential] if str(cell) in ESSENTIAL else []
    return pytest.param(cell, marks=marks if str(cell) in IN_CI else pytest.mark.slow)


@pytest.mark.usefixtures("patient_ray")
@pytest.mark.parametrize("cell", list(map(marked, CELLS)), ids=str)
def test_it_learns_the_answer(cell):
    known_answers.check(cell)


@pytest.mark.slow
@pytest.mark.usefixtures("patient_ray")
@pytest.mark.parametrize("task", ["choice", "gamble"])
@pytest.mark.parametrize("name", ["PPO", "APPO", "IMPALA"])
def test_the_policy_need_not_wait_for_values_of_thousands(name, task):
    cell = Cell("new" if known_answers.torch else "tf2", name, task, ("huge-rewards", "shared"))
    steps, _, actions = known_answers.learned(cell, known_answers.config_for(cell))
    known_answers.assert_best_actions(cell, steps, actions)


@pytest.mark.usefixtures("patient_ray")
def test_a_time_limit_without_gae():
    mode = "torch" if known_answers.torch else "tf"
    known_answers.check(Cell(mode, "PPO", "time-limit", ("no-gae",)))
