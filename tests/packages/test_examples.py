"""The examples that no scenario runs."""

import pytest
from support import HOST, ISOLATED, MAC, run, user_variables

from feedstock import RECIPE, ROOT

pytestmark = pytest.mark.slow


def example(prefix, name, variables):
    return run(*ISOLATED, prefix / "bin/python", ROOT / "examples" / name, env=variables).stdout


def test_aggregator_actors(torch_env):
    printed = example(torch_env, "aggregator_actors.py", user_variables())
    assert float(printed.rpartition("mean return ")[2].split()[0]) >= 100


def test_apple_gpu_torch(torch_env, workshop):
    variables = workshop.on_a_mac()
    trial = [torch_env / "bin/python", RECIPE / "tests/gpu_trials.py", "mps"]
    if HOST == MAC and (complaint := run(*trial, env=variables, check=False)).returncode:
        pytest.skip(f"The GPU does not work here: {complaint.stdout}")
    assert "trained on mps" in example(torch_env, "apple_gpu_torch.py", variables)


@pytest.mark.only_on("linux", reason="A Mac's GPU cannot be hidden.")
def test_apple_gpu_tf_without_a_gpu(tf_env):
    assert "device:CPU:0" in example(tf_env, "apple_gpu_tf.py", user_variables())
