"""RLlib on an MPS device: a Mac's own, or the stand-in of the feedstock's tests."""

import copy
import tempfile
import threading
import time
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import ray.train.torch
import torch
import tree
from ray import tune
from ray.rllib.algorithms.appo import APPOConfig
from ray.rllib.algorithms.dqn import DQNConfig
from ray.rllib.algorithms.impala import IMPALAConfig
from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.algorithms.sac import SACConfig
from ray.rllib.callbacks.callbacks import RLlibCallback
from training import built, raises, start_ray


class Noise(gym.Env):
    """Random observations in the spaces that the test asks for."""

    def __init__(self, config):
        self.observation_space = config["observations"]
        self.action_space = config["actions"]

    def reset(self, *, seed=None, options=None):
        self.steps = 0
        return self.observation_space.sample(), {}

    def step(self, action):
        self.steps += 1
        return self.observation_space.sample(), 1.0, self.steps == 12, False, {}


FLOAT64 = {
    "observations": gym.spaces.Box(-1, 1, (3,), np.float64),
    "actions": gym.spaces.Box(-1, 1, (2,), np.float64),
}
IMAGES = {
    "observations": gym.spaces.Box(0, 1, (42, 42, 1), np.float32),
    "actions": gym.spaces.Discrete(2),
}


def small(config):
    config.environment("CartPole-v1").env_runners(num_env_runners=0)
    return config.reporting(min_time_s_per_iteration=0, min_sample_timesteps_per_iteration=0)


def ppo():
    return small(PPOConfig()).training(train_batch_size=64, minibatch_size=32, num_epochs=1)


def replaying(config):
    config = small(config).training(num_steps_sampled_before_learning_starts=16)
    return config.training(train_batch_size=16, train_batch_size_per_learner=16)


def asynchronous():
    for config in (IMPALAConfig(), APPOConfig()):
        config = small(config).env_runners(rollout_fragment_length=10)
        yield config.training(train_batch_size=20).learners(num_learners=0)


def on_gpu(config):
    return config.learners(num_gpus_per_learner=1)


def old_stack_on_gpu(config):
    config.api_stack(enable_rl_module_and_learner=False, enable_env_runner_and_connector_v2=False)
    if isinstance(config, (DQNConfig, SACConfig)):
        config.training(replay_buffer_config={"type": "MultiAgentReplayBuffer"})
    return config.resources(num_gpus=1)


def trained_devices(algorithm):
    if not algorithm.config.enable_rl_module_and_learner:
        return {p.device.type for p in algorithm.get_policy().model.parameters()}
    (result,) = algorithm.learner_group.foreach_learner(
        lambda learner: {p.device.type for p in learner.module["default_policy"].parameters()}
    )
    return result.get()


def weights(algorithm):
    return copy.deepcopy(tree.flatten(algorithm.get_weights()))


def train_until_weights_move(algorithm):
    before = weights(algorithm)
    # Asynchronous algorithms return at once while their actors are still starting.
    deadline = time.monotonic() + 300
    while time.monotonic() < deadline:
        algorithm.train()
        after = weights(algorithm)
        if any(not np.array_equal(a, b) for a, b in zip(before, after, strict=True)):
            assert all(np.isfinite(array).all() for array in after)
            return
    raise AssertionError("The weights never moved")


def trains_on(device, config):
    with built(config) as algorithm:
        train_until_weights_move(algorithm)
        assert trained_devices(algorithm) == {device}
        # The stand-in catches two threads only when they happen to overlap.
        threads = {type(thread).__name__ for thread in threading.enumerate()}
        assert device == "cpu" or not any("Lea" in t or "Loader" in t for t in threads)


def test_no_gpu_asked_for_means_cpu():
    trains_on("cpu", ppo())
    trains_on("cpu", old_stack_on_gpu(ppo()).resources(num_gpus=0))


def test_ppo_mlp():
    trains_on("mps", on_gpu(ppo()))
    trains_on("mps", old_stack_on_gpu(ppo()))


def test_ppo_cnn():
    for stack in (on_gpu, old_stack_on_gpu):
        trains_on("mps", stack(ppo().environment(Noise, env_config=IMAGES)))


def test_ppo_lstm():
    lstm = {"use_lstm": True, "max_seq_len": 4, "lstm_cell_size": 8}
    trains_on("mps", on_gpu(ppo()).rl_module(model_config=lstm))
    trains_on("mps", old_stack_on_gpu(ppo()).training(model=lstm))


def test_dqn():
    for stack in (on_gpu, old_stack_on_gpu):
        trains_on("mps", stack(replaying(DQNConfig())))


def test_float64_spaces_with_ppo_and_sac():
    for stack in (on_gpu, old_stack_on_gpu):
        for config in (ppo(), replaying(SACConfig())):
            trains_on("mps", stack(config.environment(Noise, env_config=FLOAT64)))


def test_float64_exploration_noise():
    for noise in ("OrnsteinUhlenbeckNoise", "GaussianNoise"):
        config = old_stack_on_gpu(replaying(SACConfig()))
        config.environment(Noise, env_config=FLOAT64)
        config.env_runners(exploration_config={"type": noise, "random_timesteps": 8})
        with built(config) as algorithm:
            policy = algorithm.get_policy()
            policy.set_state(policy.get_state())
            train_until_weights_move(algorithm)
            assert trained_devices(algorithm) == {"mps"}


def test_a_seed():
    impala, _ = asynchronous()
    try:
        for config in (on_gpu(ppo()), on_gpu(impala), old_stack_on_gpu(replaying(DQNConfig()))):
            trains_on("mps", config.debugging(seed=1))
    finally:
        torch.use_deterministic_algorithms(False)


def test_ray_train(tmp_path):
    def fit_a_line():
        model = ray.train.torch.prepare_model(torch.nn.Linear(1, 1, bias=False))
        optimizer = torch.optim.SGD(model.parameters(), lr=0.25)
        rows = torch.utils.data.TensorDataset(torch.ones(40, 1), torch.full((40, 1), 3.0))
        for x, y in ray.train.torch.prepare_data_loader(torch.utils.data.DataLoader(rows, 2)):
            optimizer.zero_grad()
            (model(x) - y).square().mean().backward()
            optimizer.step()
        assert (x.device.type, model.weight.device.type) == ("mps", "mps")
        (tmp_path / "slope").write_text(str(model.weight.item()))

    start_ray()
    ray.train.torch.TorchTrainer(
        fit_a_line,
        scaling_config=ray.train.ScalingConfig(num_workers=1, use_gpu=True),
        run_config=ray.train.RunConfig(storage_path=str(tmp_path)),
    ).fit()
    assert float((tmp_path / "slope").read_text()) == pytest.approx(3, abs=1e-3)


def test_impala_and_appo_local_learner():
    for config in asynchronous():
        trains_on("mps", on_gpu(config))
    for config in asynchronous():
        trains_on("mps", old_stack_on_gpu(config))


@pytest.mark.slow
def test_impala_remote_learner():
    impala, _ = asynchronous()
    trains_on("mps", on_gpu(impala).learners(num_learners=1))


@pytest.mark.slow
def test_aggregator_actors_with_a_local_and_a_remote_learner():
    for learners, config in enumerate(asynchronous()):
        config.learners(num_learners=learners, num_aggregator_actors_per_learner=1)
        trains_on("mps", on_gpu(config).env_runners(num_env_runners=1))


def test_remote_learner_and_env_runner_share_the_gpu():
    config = ppo().learners(num_learners=1, num_gpus_per_learner=0.5)
    config.env_runners(num_env_runners=1, num_gpus_per_env_runner=0.5)
    with built(config.environment(Noise, env_config=FLOAT64)) as algorithm:
        train_until_weights_move(algorithm)
        assert trained_devices(algorithm) == {"mps"}
        assert algorithm.env_runner_group.foreach_env_runner(
            lambda runner: next(runner.module.parameters()).device.type
        ) == ["cpu", "mps"]


@pytest.mark.slow
def test_old_stack_env_runner():
    config = old_stack_on_gpu(ppo()).resources(num_gpus=0)
    config.env_runners(num_env_runners=1, num_gpus_per_env_runner=1)
    with built(config) as algorithm:
        train_until_weights_move(algorithm)
        assert algorithm.env_runner_group.foreach_env_runner(
            lambda runner: runner.get_policy().device.type
        ) == ["cpu", "mps"]


@pytest.mark.slow
def test_under_tune():
    class ReportDevices(RLlibCallback):
        def on_train_result(self, *, algorithm, result, **_):
            result["devices"] = " ".join(trained_devices(algorithm))

    start_ray()
    local, remote = on_gpu(ppo()), on_gpu(ppo()).learners(num_learners=1)
    for config in (local, remote, old_stack_on_gpu(ppo())):
        (result,) = tune.Tuner(
            "PPO",
            param_space=config.callbacks(ReportDevices),
            run_config=tune.RunConfig(stop={"training_iteration": 1}, verbose=0),
        ).fit()
        assert result.metrics["devices"] == "mps", result.error


def test_checkpoints_hold_no_mps_tensors():
    _, appo = asynchronous()
    for config in (on_gpu(ppo()), on_gpu(appo), old_stack_on_gpu(replaying(DQNConfig()))):
        with built(config) as algorithm, tempfile.TemporaryDirectory() as folder:
            train_until_weights_move(algorithm)
            algorithm.save(folder)
            pickles = list(Path(folder).rglob("*.pkl"))
            assert pickles
            for file in pickles:
                content = file.read_bytes()
                assert b"_rebuild_tensor" not in content, file
                assert b"_rebuild_device_tensor" not in content, file


def test_impossible_requests_are_refused():
    start_ray()
    runners = {"num_env_runners": 2, "num_gpus_per_env_runner": 1}
    parallel = {
        "evaluation_interval": 1,
        "evaluation_num_env_runners": 1,
        "evaluation_parallel_to_training": True,
    }
    for config, advice in (
        (ppo().learners(num_learners=2, num_gpus_per_learner=0.5), "num_learners to 0 or 1"),
        (ppo().learners(num_gpus_per_learner=2), "A Mac has one GPU"),
        (old_stack_on_gpu(ppo()).resources(num_gpus=2), "A Mac has one GPU"),
        (ppo().env_runners(**runners), "fractions that add up to at most 1"),
        (on_gpu(ppo()).learners(local_gpu_idx=1), "local_gpu_idx=0"),
        (on_gpu(ppo()).evaluation(**parallel), "two threads"),
    ):
        with raises(advice):
            config.build_algo()
    with raises("A Mac has one GPU"):
        tune.Tuner("PPO", param_space=ppo().env_runners(**runners)).fit()
