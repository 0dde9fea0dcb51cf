"""Workers start wherever a project keeps its environment, and however it runs Python."""

import os
import subprocess
import sys

import pytest

pytestmark = pytest.mark.environments("torch")

ASK_WORKERS = """
import shlex, sys, ray

ray.init(num_cpus=1, include_dashboard=False, object_store_memory=100 << 20)
ask = ray.remote(lambda: (sys.executable, sys.flags.optimize))
for runtime_env, optimize in [
    ({}, 0),
    ({"env_vars": {"LAP": "1"}}, 0),
    # A command of the user's is still the shell's to read.
    ({"py_executable": shlex.quote(sys.executable) + " -O"}, 1),
]:
    answer = ray.get(ask.options(runtime_env=runtime_env).remote(), timeout=45)
    assert answer == (sys.argv[1], optimize), answer
"""

TUNE = """
import os, sys, ray
from ray import tune
from ray.rllib.algorithms.ppo import PPOConfig

def note_python(algorithm, result, **_):
    ask = algorithm.env_runner_group.foreach_env_runner
    result["python"] = ask(lambda _: sys.executable, local_env_runner=False)[0]

ray.init(num_cpus=2, include_dashboard=False, object_store_memory=100 << 20)
config = PPOConfig().environment("CartPole-v1").env_runners(num_env_runners=1)
config.training(train_batch_size_per_learner=128, minibatch_size=64, num_epochs=1)
config.callbacks(on_train_result=note_python)
run = tune.RunConfig(storage_path=os.path.abspath("my results"), stop={"training_iteration": 1})
result = tune.Tuner("PPO", param_space=config, run_config=run).fit()[0]
assert result.metrics["python"] == sys.argv[1]
"""


def run_from_an_odd_path(program, folder):
    prefix = folder / "Robot Projects (old)"
    prefix.symlink_to(sys.prefix)
    command = [prefix / "bin/python", "-c", program, prefix / "bin/python"]
    ran = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=240)
    assert ran.returncode == 0, ran.stderr[-4000:]
    return ran.stderr


def test_workers_start_from_a_path_with_a_space(tmp_path):
    assert "ERROR" not in run_from_an_odd_path(ASK_WORKERS, tmp_path)


@pytest.mark.slow
def test_tune_trains_from_a_path_with_a_space(tmp_path):
    run_from_an_odd_path(TUNE, tmp_path)


def test_uv_run_takes_any_working_dir(monkeypatch, tmp_path):
    """tests/packages/test_existing_project.py does this with uv itself."""
    from ray._private.runtime_env import uv_runtime_env_hook as uv

    monkeypatch.setattr(uv, "_get_uv_run_cmdline", lambda: ["uv", "run", "train.py"])
    monkeypatch.chdir(tmp_path)
    (tmp_path / "pyproject.toml").touch()
    for working_dir in (None, tmp_path):
        runtime_env = uv.hook({"working_dir": working_dir})
        assert runtime_env["working_dir"] == working_dir
        assert runtime_env["py_executable"].startswith("uv run ")
    assert uv.hook(None)["working_dir"] == os.getcwd()
    with pytest.raises(RuntimeError, match="is not in the working_dir"):
        uv.hook({"working_dir": tmp_path / "elsewhere"})
