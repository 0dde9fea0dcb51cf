"""The examples that no scenario runs."""

import pytest
from support import ISOLATED, run, user_variables

from feedstock import ROOT

pytestmark = pytest.mark.slow


def example(prefix, name, variables):
    return run(*ISOLATED, prefix / "bin/python", ROOT / "examples" / name, env=variables).stdout


def test_aggregator_actors(torch_env):
    printed = example(torch_env, "aggregator_actors.py", user_variables())
    assert float(printed.rpartition("mean return ")[2].split()[0]) >= 100


def test_apple_gpu_torch(torch_env, workshop):
    assert "trained on mps" in example(torch_env, "apple_gpu_torch.py", workshop.on_a_mac())


def test_apple_gpu_tf_without_a_gpu(tf_env):
    assert "device:CPU:0" in example(tf_env, "apple_gpu_tf.py", user_variables())
