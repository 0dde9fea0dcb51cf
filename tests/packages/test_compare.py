"""`compare` on the built packages: it passes, and it can fail."""

import ast
import shutil

import pytest
from support import SITE_PACKAGES

from feedstock import RECIPE, compare
from feedstock.compare.sides import OURS, STOCK, Sides

SHORTCUTS = "ray/rllib/_distro/speed/shortcuts.py"
FUNCTIONS = [
    node.name
    for node in ast.parse((RECIPE / "src/ray-core" / SHORTCUTS).read_text()).body
    if isinstance(node, ast.FunctionDef)
]
# For each of them: a program that uses it, and what makes its result 1% wrong.
PLANTED = {
    "map_structure": ("ppo-torques", "return _more(result)"),
    "discounted_sums": ("old-ppo", "return result * 1.01"),
    "copy_episode": ("dqn", "result.rewards.data = result.rewards.data * 1.01; return result"),
    "all_finite": ("ppo-torques", "given[0].mul_(1.01); return result"),
    "set_training": ("ppo-torques", "_grow(given[0])"),
    "sample_categorical": ("ppo-agents", "return result[0], result[1] * 1.01"),
    "sample_gaussian": ("ppo-torques", "return result[0] * 1.01, result[1]"),
    "sampled": ("ppo-torques", "given[1]['action_logp'] *= 1.01; return result"),
    "average_in_place": ("sac", "_grow(given[1]); return result"),
    "copy_to_only_runner": ("sac", "_grow(given[0].local_env_runner.module); return result"),
    "lstm": ("ppo-lstm-shared", "return result[0] * 1.01, result[1]"),
}
PLANTING = """

def _more(values):
    return tree.map_structure(lambda x: x * 1.01 if "float" in str(getattr(x, "dtype", "")) else x, values)

def _grow(module):
    for parameter in module.parameters():
        parameter.data.mul_(1.01)

_right = {name}

def {name}(*given):
    result = _right(*given)
    {wrong}
"""  # noqa: E501


@pytest.fixture
def sides(workshop, tf_env, stock_ray):
    """Ray Client needs a package that the other tests must do without."""
    client = workshop.environment("torch-client", "ray-rllib-torch", "ray-client")
    made = {"torch-flavour": client, "tf-flavour": tf_env, STOCK: stock_ray}
    return Sides(workshop.folder, workshop.log, made)


def test_nothing_differs_but_what_the_headers_declare(sides):
    assert compare.run([], everything=False, sides=sides) == 0


@pytest.mark.parametrize(
    "name",
    [
        name if name == "discounted_sums" else pytest.param(name, marks=pytest.mark.slow)
        for name in FUNCTIONS
    ],
)
def test_an_error_of_one_percent_is_caught(sides, tmp_path, name):
    program, wrong = PLANTED[name]
    ours = sides.environment("torch") / SITE_PACKAGES / "ray"
    (tmp_path / "ray").mkdir()
    for part in set(ours.iterdir()) - {ours / "rllib"}:
        (tmp_path / "ray" / part.name).symlink_to(part)
    shutil.copytree(ours / "rllib", tmp_path / "ray/rllib")
    with (tmp_path / SHORTCUTS).open("a") as file:
        file.write(PLANTING.format(name=name, wrong=wrong))
    sides.made[OURS] = tmp_path
    _, problems = compare.compare([program], everything=False, sides=sides)
    assert any("values differ" in problem for problem in problems), problems
