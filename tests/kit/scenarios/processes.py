"""Runs code in a new process of this environment."""

import os
import subprocess
import sys
import tempfile
import textwrap
from pathlib import Path

ROOT = Path(__file__).parents[3]


def run_python(code, *arguments, **variables):
    """Run code in a new process of this environment, and return all that it printed."""
    run = subprocess.run(
        [sys.executable, "-c", textwrap.dedent(code), *arguments],
        env={**os.environ, **variables},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    assert run.returncode == 0, run.stdout[-4000:]
    return run.stdout


def run_on_stock(code, *arguments, **variables):
    """The same, with PyPI's Ray in the place of ours."""
    path = os.pathsep.join([os.environ["STOCK_RAY"], os.environ["PYTHONPATH"]])
    return run_python(code, *arguments, PYTHONPATH=path, **variables)


def other_framework_is_never_imported(module, default):
    """With a stray `module` that reports any import of it, in the driver and a worker."""
    with tempfile.TemporaryDirectory() as stray:
        Path(stray, f"{module}.py").write_text("raise SystemExit('stray was imported')")
        output = run_python(
            f"""
            from ray.rllib.algorithms.ppo import PPOConfig
            from ray.rllib.algorithms.sac import SACConfig

            print("imported", flush=True)
            config = PPOConfig().environment("CartPole-v1").env_runners(num_env_runners=1)
            assert config.framework_str == {default!r}
            algorithm = config.training(train_batch_size=128, num_epochs=1).build_algo()
            assert algorithm.train()["env_runners"]["episode_return_mean"] > 0
            """,
            PYTHONPATH=os.pathsep.join([stray, os.environ["PYTHONPATH"]]),
        )
    while_importing = output.partition("imported\n")[0]
    assert "Not importing" not in output
    assert while_importing.lower().count("warning") < 3, while_importing
