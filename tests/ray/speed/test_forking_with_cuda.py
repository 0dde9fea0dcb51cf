"""A CUDA build of PyTorch, on a stand-in for NVIDIA's driver that records its calls."""

import pytest
import torch
from forking import cuda_driver
from scenarios.processes import run_python

pytestmark = pytest.mark.environments("torch")

TRAIN = """
    import os, ray, torch
    from forking import is_forked
    from ray.rllib.algorithms.ppo import PPOConfig

    def report(_):
        torch.cuda.is_available()
        return is_forked(), os.getppid(), os.getpid(), os.environ.get("CUDA_VISIBLE_DEVICES")

    ray.init(num_cpus=3, num_gpus=1, include_dashboard=False)
    config = PPOConfig().environment("CartPole-v1").debugging(seed=0).learners(num_learners=1)
    config.env_runners(num_env_runners=2)
    algorithm = config.training(train_batch_size=128, num_epochs=1).build_algo()
    assert algorithm.train()["num_env_steps_sampled_lifetime"] == 128
    workers = algorithm.env_runner_group.foreach_env_runner(report, local_env_runner=False)
    workers += [result.get() for result in algorithm.learner_group.foreach_learner(report)]
    ordinary = ray.get(ray.remote(num_cpus=0)(report).remote(None))
    callers = {int(line.split()[0]) for line in open(os.environ["CALLS"]) if "cuInit" in line}
    for forked, template, pid, visible in workers:
        assert forked and visible == ordinary[-1]
        assert pid in callers, "the fork could not start the driver"
        assert template not in callers
"""


@pytest.mark.skipif(not torch.version.cuda, reason="test_newest_torch.py brings a CUDA build")
def test_the_template_leaves_the_driver_to_its_forks(tmp_path):
    _, calls = cuda_driver(tmp_path)
    run_python(TRAIN, LD_LIBRARY_PATH=str(tmp_path), CALLS=str(calls))
