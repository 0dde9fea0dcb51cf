"""A run without remote actors is one process, until something needs the cluster."""

import pytest
from marks import slow_with_tensorflow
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


def test_it_refuses_a_missing_gpu_and_saves_at_sigterm(tmp_path):
    code = f"""{LOCAL}
    import signal, sys
    from unittest import mock

    is_torch = ppo.PPOConfig().framework_str == "torch"

    def old_stack():
        new = {{"enable_rl_module_and_learner": False, "enable_env_runner_and_connector_v2": False}}
        return ppo.PPOConfig().api_stack(**new)

    try:
        # A Mac's GPU cannot be hidden, and TensorFlow takes no more than one.
        with mock.patch("ray.rllib.evaluation.rollout_worker.get_tf_gpu_devices", list):
            build(old_stack().resources(num_gpus=2 if is_torch else 1))
    except (RuntimeError, ValueError) as error:
        assert "GPU" in str(error), error
    else:
        raise SystemExit("a missing GPU was accepted")

    if is_torch:
        import torch
        from ray.rllib.utils.framework import get_device

        with (
            mock.patch("torch.backends.mps.is_available", lambda: False),
            mock.patch("torch.cuda.device_count", lambda: 2),
            mock.patch("torch.device", lambda index: index),
        ):
            assert get_device(ppo.PPOConfig().learners(local_gpu_idx=1), 1) == 1

    algorithm = build(ppo.PPOConfig())
    assert not ray.is_initialized()
    try:
        signal.raise_signal(signal.SIGTERM)
    except SystemExit as end:
        assert end.code == 15
        algorithm.save(sys.argv[1])
    """
    run_python(code, str(tmp_path), CUDA_VISIBLE_DEVICES="")
    assert any(tmp_path.glob("algorithm_state.*"))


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
@slow_with_tensorflow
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
