"""Ray and RLlib on a whole emulated ARM machine with 1 GB. test_export.py runs a policy there."""

import pytest
import virtual_board
from bundling import bundle
from support import ARM

from feedstock.bootstrap.process import remove

pytestmark = [
    pytest.mark.slow,
    pytest.mark.only_on("linux-64", reason="It runs ARM programs under qemu."),
]

TASK_AND_ACTOR = """
import os, platform, ray

class Counter:
    total = 0

    def add(self, number):
        self.total += number
        return self.total

ray.init(num_cpus=1, include_dashboard=False, object_store_memory=80 << 20)
where = ray.remote(lambda: (platform.machine(), os.sysconf("SC_PAGE_SIZE") >> 10))
print("a task ran on %s with %dk pages" % ray.get(where.remote()))
counter = ray.remote(Counter).remote()
print("an actor counted", ray.get([counter.add.remote(20), counter.add.remote(22)]))
"""
PPO = """
import resource
import numpy as np, ray, tree
from ray.rllib.algorithms.ppo import PPOConfig

config = PPOConfig().environment("CartPole-v1").env_runners(num_env_runners=0)
config.training(train_batch_size_per_learner=64, minibatch_size=32, num_epochs=1)
algorithm = config.rl_module(model_config={"fcnet_hiddens": [16]}).build_algo()
weights = lambda: np.concatenate(tree.flatten(algorithm.get_weights()), axis=None)
before = weights()
steps = algorithm.train()["num_env_steps_sampled_lifetime"]
assert np.isfinite(weights()).all() and (weights() != before).any()
print(f"PPO learned from {steps:.0f} steps; a cluster: {ray.is_initialized()}")
print("at most", resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10, "MB")
"""


@pytest.fixture
def home(tmp_path):
    (tmp_path / "pi").mkdir()
    yield tmp_path / "pi"
    remove(tmp_path / "pi")


@pytest.mark.parametrize("pages", ["16k", "64k"])
def test_a_bundle_of_ray_installs_and_runs_a_task_and_an_actor(workshop, home, pages):
    if obstacle := virtual_board.obstacle(pages):
        pytest.skip(obstacle)
    workshop.build(ARM)
    places = ["--channel", workshop.channel, "--output", home / "node.sh"]
    bundle("linux_aarch64", "ray-core", "--python", ARM.python, *places)
    (home / "job.py").write_text(TASK_AND_ACTOR)
    script = """
        start=$(date +%s)
        sh node.sh -p node
        echo "Installing took $(($(date +%s) - start)) s"
        node/bin/python job.py
    """
    printed = virtual_board.boot(home, script, pages, seconds=2400)
    assert f"a task ran on aarch64 with {pages} pages" in printed
    assert "an actor counted [20, 42]" in printed


def test_ppo_trains_in_one_gigabyte(workshop, home):
    if obstacle := virtual_board.obstacle("16k"):
        pytest.skip(obstacle)
    flavour, family = workshop.package(ARM, "ray-rllib-torch"), workshop.packages(ARM)
    workshop.installer(ARM).create_with_pypi(home / "rllib", flavour, family)
    (home / "train.py").write_text(PPO)
    printed = virtual_board.boot(home, "rllib/bin/python train.py", seconds=2400)
    assert "PPO learned from 64 steps; a cluster: False" in printed
