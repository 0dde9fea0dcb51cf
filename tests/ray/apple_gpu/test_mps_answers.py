"""The known answers, with the learner on the stand-in for Apple's GPU."""

import pytest
from scenarios import known_answers
from scenarios.known_answers import Cell

pytestmark = pytest.mark.environments("mps")


@pytest.mark.parametrize(
    ("algorithm", "task"),
    [
        ("PPO", "time-limit"),
        *(
            pytest.param(name, "time-limit", marks=pytest.mark.slow)
            for name in ("APPO", "IMPALA", "DQN", "SAC", "TQC", "MARWIL", "CQL", "IQL")
        ),
        pytest.param("BC", "choice", marks=pytest.mark.slow),
    ],
)
def test_it_learns_the_answer_on_the_gpu(algorithm, task):
    known_answers.check(Cell("new", algorithm, task, ("gpu",)))
