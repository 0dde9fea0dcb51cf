"""The wheel's start-up file gives Keras 2 only to a TensorFlow that RLlib may use."""

import shutil
import sys

import pytest
from support import run, user_variables

from feedstock import RECIPE

# The frameworks come into view after the start-up file has run, as in a venv on top of conda.
PROGRAM = """
import site, sys
site.addsitedir(sys.argv[1])
sys.path.append(sys.argv[2])
import tensorflow
"""


@pytest.mark.parametrize(
    ("installed", "variables", "legacy"),
    [
        (["tf_keras"], {}, "1"),
        ([], {}, "None"),
        (["tf_keras", "torch"], {}, "None"),
        (["tf_keras", "torch"], {"RLLIB_FRAMEWORK": "tf"}, "1"),
        (["tf_keras"], {"RLLIB_FRAMEWORK": "torch"}, "None"),
        (["tf_keras"], {"TF_USE_LEGACY_KERAS": "0"}, "0"),
    ],
)
def test_what_tensorflow_sees(tmp_path, installed, variables, legacy):
    site = shutil.copytree(RECIPE / "pip", tmp_path / "site")
    (tmp_path / "tensorflow.py").write_text("import os; print(os.getenv('TF_USE_LEGACY_KERAS'))")
    for module in installed:
        (tmp_path / f"{module}.py").write_text("raise SystemExit('It was imported.')")
    result = run(sys.executable, "-c", PROGRAM, site, tmp_path, env=user_variables(**variables))
    assert result.stdout == f"{legacy}\n"
