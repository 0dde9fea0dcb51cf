"""A run without remote actors is one process, until something needs the cluster."""

import pytest
from scenarios.processes import run_python

pytestmark = pytest.mark.environments("torch", "tf")

LOCAL = """
    import tempfile, psutil, ray
    from ray.rllib.algorithms import appo, dqn, ppo
    from ray.rllib.algorithms.algorithm import Algorithm

    def build(config):
        config.environment("CartPole-v1").env_runners(num_env_runners=0)
        if config.enable_rl_module_and_learner:
            config.learners(num_learners=0)
        config.reporting(min_time_s_per_iteration=0, min_sample_timesteps_per_iteration=200)
        return config.training(train_batch_size=200).build_algo()
"""


def test_a_local_run_is_one_process():
    run_python(f"""{LOCAL}
    for config in (ppo.PPOConfig().training(num_epochs=1), dqn.DQNConfig(), appo.APPOConfig()):
        if not config.enable_rl_module_and_learner:
            config.env_runners(observation_filter="MeanStdFilter")
        algorithm = build(config.evaluation(evaluation_interval=1, evaluation_duration=1))
        assert algorithm.train()["evaluation"]["env_runners"]["episode_return_mean"] > 0
        folder = algorithm.save(tempfile.mkdtemp()).checkpoint.path
        restored = Algorithm.from_checkpoint(folder)
        assert restored.train()["training_iteration"] == 2
        others = psutil.Process().children(recursive=True)
        assert not others and not ray.is_initialized(), f"other processes: {{others}}"
        algorithm.stop(), restored.stop()
    """)


@pytest.mark.parametrize(
    "use",
    [
        "ray.cluster_resources()['CPU'] >= 1 and len(ray.nodes()) == 1",
        "ray.init(num_cpus=7) and ray.cluster_resources()['CPU'] == 7",
        pytest.param("ray.get(ray.put(7)) == 7", marks=pytest.mark.slow),
        pytest.param("ray.util.placement_group_table() == {}", marks=pytest.mark.slow),
        pytest.param("ray.available_resources()['CPU'] >= 1", marks=pytest.mark.slow),
        pytest.param(
            "not runners.add_workers(1) and runners.foreach_env_runner(lambda r: 7) == [7, 7]",
            marks=pytest.mark.slow,
        ),
    ],
)
def test_whatever_needs_the_cluster_starts_it(use):
    run_python(f"""{LOCAL}
    algorithm = build(ppo.PPOConfig().training(num_epochs=1))
    runners = algorithm.env_runner_group
    assert {use}
    assert ray.is_initialized() and algorithm.train()["training_iteration"] == 1
    ray.shutdown()
    try:
        ray.nodes()
    except ray.exceptions.RaySystemError:
        assert not ray.is_initialized()
    else:
        raise SystemExit("a cluster that was shut down came back")
    """)
