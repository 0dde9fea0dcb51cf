"""`compare` on the built packages: it passes, and it can fail."""

import ast
import shutil

import pytest
from support import SITE_PACKAGES

from feedstock import RECIPE, compare
from feedstock.compare.sides import OURS, STOCK, Sides

SPEED = "ray/rllib/_distro/speed"
FILE_OF = {
    node.name: f"{SPEED}/{file}.py"
    for file in ("acting", "adam", "connectors", "drawing", "episodes", "weights")
    for node in ast.parse((RECIPE / "src/ray-core" / SPEED / f"{file}.py").read_text()).body
    if isinstance(node, ast.FunctionDef) and not node.name.startswith("_")
}
# For each of them: a program that uses it, and what makes its result 1% wrong.
PLANTED = {
    "explored": ("ppo-torques", "return _more(result)"),
    "categorical": ("ppo-raw-advantages", "return result[0], result[1] * 1.01"),
    "gaussian": ("ppo-torques", "return result[0] * 1.01, result[1]"),
    "squashed_gaussian": ("sac", "return result[0] * 1.01, result[1]"),
    "add_actions": ("ppo-torques", "given[1]['action_logp'] *= 1.01"),
    "run": ("ppo-torques", "return _more(result)"),
    "replayed_batch": (
        "sac",
        "result and result['default_policy']['obs'].mul_(1.01); return result",
    ),
    "map_structure": ("dqn", "return _more(result)"),
    "discounted_sums": ("old-ppo", "return result * 1.01"),
    "viewed_steps": ("old-ppo", "return _more(result)"),
    "copy_episode": ("dqn", "result.rewards.data = result.rewards.data * 1.01; return result"),
    "applied": (
        "ppo-torques",
        "result and _grow(given[0].module['default_policy']); return result",
    ),
    "copied_to_only_runner": ("sac", "_grow(given[0].local_env_runner.module); return result"),
}
PLANTING = """
import tree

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
        for name in FILE_OF
    ],
)
def test_an_error_of_one_percent_is_caught(sides, tmp_path, name):
    program, wrong = PLANTED[name]
    ours = sides.environment("torch") / SITE_PACKAGES / "ray"
    (tmp_path / "ray").mkdir()
    for part in set(ours.iterdir()) - {ours / "rllib"}:
        (tmp_path / "ray" / part.name).symlink_to(part)
    shutil.copytree(ours / "rllib", tmp_path / "ray/rllib")
    with (tmp_path / FILE_OF[name]).open("a") as file:
        file.write(PLANTING.format(name=name, wrong=wrong))
    sides.made[OURS] = tmp_path
    _, problems = compare.compare([program], everything=False, sides=sides)
    assert any("values differ" in problem for problem in problems), problems
