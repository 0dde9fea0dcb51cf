"""TensorFlow's choice of device, with a second logical CPU standing in for Metal."""

import numpy as np
import pytest
import tensorflow as tf
from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.evaluation.rollout_worker import RolloutWorker
from scenarios.default_configs import OLD_STACK
from training import raises

pytestmark = [pytest.mark.environments("tf"), pytest.mark.own_process]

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


def devices_used(config, worker_index=0):
    """Where a policy keeps its weights and computes, when TensorFlow prefers the GPU."""
    import gymnasium as gym

    config.api_stack(**OLD_STACK).training(train_batch_size=32, minibatch_size=16)
    with tf.device("/GPU:0"):
        worker = RolloutWorker(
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


def test_a_gpu_that_skips_traced_relu_is_refused():
    from ray.rllib._distro.tf.placement import gpu_agrees_with_cpu

    real_relu = tf.nn.relu

    def faulty_relu(features):
        if tf.executing_eagerly():
            return real_relu(features)
        with tf.init_scope():
            on_stand_in = tf.identity(0.0).device.endswith("CPU:1")
        return features if on_stand_in else real_relu(features)

    gpu_agrees_with_cpu.cache_clear()
    tf.nn.relu = faulty_relu
    try:
        for framework in ("tf2", "tf"):
            with raises("disagree.*eager_tracing=False.*num_gpus=0"):
                devices_used(PPOConfig().framework(framework).resources(num_gpus=1))
        assert devices_used(untraced().resources(num_gpus=1)) == {"CPU:1"}
    finally:
        tf.nn.relu = real_relu
        gpu_agrees_with_cpu.cache_clear()
