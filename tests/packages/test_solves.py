"""The weekly solves, and the requirement that keeps tf-keras with its TensorFlow."""

import sys

import pytest
from support import LINUX, run

from feedstock import ROOT
from feedstock.upkeep import solves


@pytest.fixture(scope="module")
def records():
    return solves.recipe_records(LINUX)


def requiring(records, old, new):
    return [
        {**r, "depends": [new if spec == old else spec for spec in r["depends"]]} for r in records
    ]


@pytest.mark.slow
def test_the_command_names_the_framework_of_each_flavour():
    command = [sys.executable, "-m", "feedstock", "solve", "linux-64", "--python", "3.11"]
    printed = run(*command, cwd=ROOT).stdout
    assert "ray-rllib-torch: pytorch 2." in printed
    assert "ray-rllib-tf: tensorflow 2." in printed
    assert "ray-rllib-torch with ray-rllib-export: pytorch 2." in printed


def test_a_requirement_that_conda_forge_cannot_meet_is_named(records):
    with pytest.raises(solves.Unsolvable, match="scipy"):
        solves.solve("ray-rllib-torch", LINUX, requiring(records, "scipy", "scipy >=99"))


def test_a_tensorflow_newer_than_every_tf_keras_is_never_paired(records):
    # In our channel it hides conda-forge's, so the solver must take it or give up.
    newer = {"name": "tensorflow", "version": "2.99.0", "build": "0", "build_number": 0}
    records = [*records, {**newer, "depends": []}]
    with pytest.raises(solves.Unsolvable, match="tf-keras"):
        solves.solve("ray-rllib-tf", LINUX, records)

    loose = solves.solve("ray-rllib-tf", LINUX, requiring(records, "tf-keras >=2.16", "tf-keras"))
    with pytest.raises(solves.Unsolvable, match=r"tensorflow 2\.99\.0, tf-keras 2\.15"):
        solves.describe("ray-rllib-tf", loose)
