"""TensorFlow's choice of device, with a second logical CPU standing in for Metal."""

import runpy

import numpy as np
import pytest
import tensorflow as tf
from ray.rllib._distro.tf import placement
from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.evaluation import rollout_worker
from rllib_doctor import probe
from scenarios.default_configs import OLD_STACK
from scenarios.processes import ROOT
from training import raises

pytestmark = [pytest.mark.environments("tf"), pytest.mark.own_process]
pytestmark += [pytest.mark.only_on("linux", reason="A Mac's GPU would displace the stand-in.")]

STAND_IN = "/CPU:1"
hidden = []


@pytest.fixture(scope="module", autouse=True)
def second_cpu_as_the_gpu():
    (cpu,) = tf.config.list_physical_devices("CPU")
    tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
    real_device = tf.device
    tf.device = lambda name: real_device(STAND_IN if name == "/GPU:0" else name)
    tf.config.get_visible_devices = lambda kind=None: ["the stand-in"]
    tf.config.set_visible_devices = lambda devices, kind: hidden.append((devices, kind))
    tf.config.experimental.get_device_details = lambda _: {"device_name": "METAL"}
    rollout_worker.get_tf_gpu_devices = lambda: ["the stand-in"]


def devices_used(config, worker_index=0):
    """Where a policy keeps its weights and computes, when TensorFlow prefers the GPU."""
    import gymnasium as gym

    config.api_stack(**OLD_STACK).training(train_batch_size=32, minibatch_size=16)
    with tf.device("/GPU:0"):
        worker = rollout_worker.RolloutWorker(
            env_creator=lambda _: gym.make("CartPole-v1"),
            default_policy_class=config.algo_class.get_default_policy_class(config),
            config=config.env_runners(num_env_runners=0),
            worker_index=worker_index,
        )
        policy = worker.get_policy()
        worker.learn_on_batch(worker.sample())
        tensors = list(policy.model.variables())
        if config.framework_str == "tf2" and not config.eager_tracing:
            policy.compute_actions(np.zeros((1, 4), np.float32))
            tensors.append(policy.model.last_output())
    return {tensor.device[-5:] for tensor in tensors}


def untraced():
    return PPOConfig().framework("tf2", eager_tracing=False)


def test_no_gpu_given_means_cpu():
    for config in (untraced(), PPOConfig().framework("tf2"), PPOConfig().framework("tf")):
        used = devices_used(config)
        assert used == {"CPU:0"}, f"a policy with no GPU used {used}"


def test_a_remote_env_runner_hides_the_gpu():
    devices_used(untraced().resources(num_gpus=1), worker_index=1)
    assert hidden == [([], "GPU")]


def test_a_sound_gpu_is_used():
    assert devices_used(PPOConfig().framework("tf2").resources(num_gpus=1)) == {"CPU:1"}


@pytest.fixture
def spoil(monkeypatch):
    """Has the stand-in answer a function with `wrong`, when traced or always."""

    def replace(module, name, wrong, always=False):
        right = getattr(module, name)

        def faulty(*arguments, **options):
            traced = not tf.executing_eagerly()
            with tf.init_scope():
                on_stand_in = tf.identity(0.0).device.endswith("CPU:1")
            return (wrong if on_stand_in and (traced or always) else right)(*arguments, **options)

        monkeypatch.setattr(module, name, faulty)

    placement.gpu_agrees_with_cpu.cache_clear()
    yield replace
    placement.gpu_agrees_with_cpu.cache_clear()


def test_a_gpu_that_skips_traced_relu_trains_untraced(spoil, monkeypatch):
    spoil(tf.nn, "relu", lambda features: features)
    said = []
    monkeypatch.setattr(placement.logger, "warning", said.append)
    config = PPOConfig().environment("CartPole-v1").env_runners(num_env_runners=0)
    config.training(train_batch_size=64, minibatch_size=32, num_epochs=15)
    config.training(model={"fcnet_activation": "relu", "fcnet_hiddens": [8]}).debugging(seed=0)

    def trained(config):
        with tf.device("/GPU:0"):
            algorithm = config.build_algo()
            algorithm.train()
        weights = algorithm.get_policy().get_weights()
        algorithm.stop()
        return weights

    right = trained(config.copy().framework("tf2", eager_tracing=False))
    for _ in range(2):
        for ours, wanted in zip(trained(config.copy().resources(num_gpus=1)), right, strict=True):
            np.testing.assert_allclose(ours, wanted, atol=1e-6)
    assert len(said) == 1
    assert "trains untraced" in said[0]

    with raises("disagree.*eager_tracing=False.*num_gpus=0"):
        devices_used(PPOConfig().framework("tf").resources(num_gpus=1))


@pytest.mark.slow
def test_the_doctor_and_the_example_succeed_on_such_a_gpu(spoil, monkeypatch, capsys):
    spoil(tf.nn, "relu", lambda features: features)
    monkeypatch.setattr(
        tf.config, "list_physical_devices", lambda kind=None: ["it"] if kind else []
    )
    # Only this process has the stand-in, so it does the sampling too.
    runners = PPOConfig.env_runners
    monkeypatch.setattr(
        PPOConfig,
        "env_runners",
        lambda self, **given: runners(self, **{**given, "num_env_runners": 0}),
    )
    assert dict(probe.training_stages("tf", with_gpu=True))["train_gpu"]["difference"] < 1e-4
    build = PPOConfig.build_algo
    monkeypatch.setattr(
        PPOConfig,
        "build_algo",
        lambda self: build(self.training(train_batch_size=64, minibatch_size=64)),
    )
    with tf.device("/GPU:0"):
        runpy.run_path(str(ROOT / "examples/apple_gpu_tf.py"))
    assert capsys.readouterr().out.endswith("CPU:1\n")


@pytest.mark.parametrize(
    ("module", "name", "wrong"),
    [
        (tf.nn, "relu", lambda features: features),
        (tf.random, "uniform", lambda shape, seed: tf.zeros(shape)),
    ],
    ids=["relu", "random"],
)
def test_a_gpu_that_is_wrong_untraced_too_is_refused(spoil, module, name, wrong):
    spoil(module, name, wrong, always=True)
    with raises("To go on, set num_gpus=0"):
        devices_used(PPOConfig().framework("tf2").resources(num_gpus=1))
