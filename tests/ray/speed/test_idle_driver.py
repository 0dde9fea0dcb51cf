"""The driver of IMPALA and APPO sleeps while its env runners work."""

import time

import gymnasium as gym
import pytest
from ray.rllib.algorithms.appo import APPOConfig
from small_runs import eventually
from training import built

pytestmark = pytest.mark.environments("torch", "tf")


def test_the_driver_waits_for_a_stalled_runner_and_then_goes_on(tmp_path, patient_ray):
    stall = tmp_path / "stall"

    class Stalling(gym.Wrapper):
        def __init__(self, _=None):
            super().__init__(gym.make("CartPole-v1"))

        def step(self, action):
            while stall.exists():
                time.sleep(0.05)
            return self.env.step(action)

    config = APPOConfig().environment(Stalling).reporting(min_time_s_per_iteration=0)
    with built(config.env_runners(num_env_runners=1)) as algorithm:
        stall.touch()
        try:
            for _ in range(10):
                algorithm.training_step()
            started, steps = time.monotonic(), 20
            for _ in range(steps):
                algorithm.training_step()
            seconds = time.monotonic() - started
        finally:
            stall.unlink()  # Or stopping the algorithm would wait for ever.
        # A slow machine only makes this longer.
        assert seconds > steps * 0.015, "the driver polled without a pause"
        eventually(lambda: algorithm.train().get("env_runners", {}).get("episode_return_mean"), 300)
