"""How `compare` judges, and that the headers name its programs."""

import math

import pytest

from feedstock import compare
from feedstock.bootstrap.errors import FeedstockError
from feedstock.compare import seeded as seeded_programs
from feedstock.compare import verdicts
from feedstock.series import patch_files
from feedstock.series.patch_files import Difference
from recipe.repackage import patching

DECLARED = [Difference("a-patch", "It differs.", ("ppo/weights-*",))]
STOCK = {"weights-0": [1.0, math.nan], "actions": [1], "metrics/timer": None}


@pytest.mark.parametrize(
    ("ours", "problems"),
    [
        (STOCK, []),
        ({**STOCK, "weights-0": [2.0, 3.0]}, []),
        ({**STOCK, "weights-0": [2.0, 3.0], "actions": [1.0000001]}, ["actions"]),
        ({**STOCK, "metrics/new": None}, ["metrics/new"]),
        ({"weights-0": STOCK["weights-0"], "actions": [1]}, ["metrics/timer"]),
        ({"actions": [1], "error": "KeyError"}, ["error"]),
    ],
)
def test_a_declaration_excuses_only_itself(ours, problems):
    verdict = verdicts.judge("ppo", ours, STOCK, DECLARED)
    assert [problem.partition(":")[0] for problem in verdict.problems] == problems


def test_a_declaration_excuses_no_other_program():
    assert verdicts.judge("sac", {**STOCK, "weights-0": [0, 0]}, STOCK, DECLARED).problems


@pytest.mark.parametrize("facts", [{}, {"error": "KeyError"}])
def test_a_program_that_shows_nothing_is_no_agreement(facts):
    assert verdicts.judge("ppo", facts, facts, DECLARED).problems


def test_a_declaration_that_no_longer_shows_is_an_error():
    same = verdicts.judge("ppo", STOCK, STOCK, DECLARED)
    assert "no longer shows" in verdicts.stale(DECLARED, [same], ["ppo"])[0]
    assert "names no program" in verdicts.stale(DECLARED, [], ["sac"])[0]
    assert verdicts.stale(DECLARED, [], ["ppo"]) == []


def test_every_declaration_names_a_program():
    declared = [d for patch in patching.series("ray") for d in patch_files.differences(patch)]
    assert any(difference.shows for difference in declared)
    assert (
        verdicts.stale(declared, [], [program.label for program in seeded_programs.listed()]) == []
    )


def test_an_unknown_name_is_refused_with_the_known_ones():
    with pytest.raises(FeedstockError, match=r"no program 'poo'.*ppo"):
        compare._choose(["poo"], False, {"ppo": True})
