"""The README's example prints its results, and no false alarm."""

import re
import shutil
from importlib.util import find_spec

import pytest
from marks import slow_with_tensorflow
from scenarios.processes import ROOT, run_python

pytestmark = pytest.mark.environments("torch", "tf")

EXAMPLE = re.search(r"(?s)```python\n(.*?)```", (ROOT / "README.md").read_text())[1]
# What Ray says as it starts, and on a busy machine, is true.
NEWS = "Generated new authentication token|Started a local Ray instance|Trainable.setup took"
# isolated.py's private file systems, and a small machine, earn these.
NEWS += "|object store is using|/dev/shm"


def assert_only_results(script):
    lines = [line for line in run_python(script).splitlines() if not re.search(NEWS, line)]
    if shutil.which("nvidia-smi"):
        lines = [line for line in lines if "gputil" not in line]
    results = [line for line in lines if re.fullmatch(r"[\d.]+", line)]
    assert lines == results, "\n".join(lines)
    assert len(results) == 2


@slow_with_tensorflow
def test_the_readme_example_raises_no_alarm():
    assert_only_results(EXAMPLE)


def test_a_run_in_one_process_raises_no_alarm():
    small = ".env_runners(num_env_runners=0).training(train_batch_size=256, num_epochs=1)"
    assert_only_results(EXAMPLE.replace(".build_algo", small + ".build_algo"))


@pytest.mark.slow
@pytest.mark.parametrize("mode", ["torch"] if find_spec("torch") else ["tf2", "tf"])
def test_other_algorithms_set_off_no_warning(mode):
    output = run_python(
        f"""
        from scenarios.default_configs import config_for
        from training import built

        for name in ("PPO", "APPO", "IMPALA", "DQN", "SAC"):
            config = config_for(name).framework({mode!r}).env_runners(num_env_runners=0)
            if name in ("DQN", "SAC"):
                config.training(num_steps_sampled_before_learning_starts=90)
            config.training(train_batch_size=200).reporting(min_sample_timesteps_per_iteration=100)
            with built(config) as algorithm:
                print(name, algorithm.train()["training_iteration"])
        """
    )
    assert "SAC 1" in output
    assert not re.search(r"deprecated|[a-z]Warning", output), output


@slow_with_tensorflow
def test_the_users_own_code_still_earns_its_warnings(tmp_path):
    (tmp_path / "nvidia-smi").touch(mode=0o755)
    output = run_python(
        f"""
        import os, ray, sys
        from ray.rllib.algorithms.ppo import PPOConfig
        from ray.rllib.core.rl_module.rl_module import RLModuleConfig
        from training import start_ray

        start_ray()
        os.environ["PATH"] += os.pathsep + {str(tmp_path)!r}
        sys.modules["GPUtil"] = None
        PPOConfig().environment("CartPole-v1").env_runners(num_env_runners=0).build()
        print("The user's calls:", flush=True)
        RLModuleConfig()

        @ray.remote(max_restarts=1)
        class Fragile:
            def __init__(self, argument): ...

        ray.get(Fragile.remote(ray.put(1)).__ray_ready__.remote())
        """
    )
    building, _, own = output.partition("The user's calls:")
    assert "`build` has been deprecated" in building
    assert "Install gputil" in building
    assert "RLModuleConfig object])` has been deprecated" in own
    assert re.search("'Fragile'.* has constructor arguments in the object store", own)
