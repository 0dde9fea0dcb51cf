"""The old API stack's replay buffers, with an episode that is longer than they are."""

import numpy as np
import pytest
from ray.rllib.policy.sample_batch import SampleBatch
from ray.rllib.utils.replay_buffers import PrioritizedReplayBuffer
from replaying import config_with

pytestmark = pytest.mark.environments("torch", "tf")


def test_it_trains_on_the_newest_steps_of_an_endless_episode():
    algorithm = config_with("old", 32).training(n_step=3).build_algo()
    try:
        result = [algorithm.train() for _ in range(3)][-1]
    finally:
        algorithm.stop()
    stored = algorithm.local_replay_buffer.replay_buffers["default_policy"]._storage
    assert sorted(step["obs"][0, 1] for step in stored) == list(range(120 - 32, 120))
    assert result["num_env_steps_trained"] > 0


def test_an_episode_that_is_stored_in_one_piece_is_cut_to_its_end():
    buffer = PrioritizedReplayBuffer(20, "episodes")
    for name, length in enumerate([5, 5, 50]):
        times = np.arange(length)
        ends = {"terminateds": times == length - 1, "truncateds": np.zeros(length, bool)}
        buffer.add(SampleBatch(t=times, eps_id=np.full(length, name), **ends), weight=name + 1)
    batch = buffer.sample(3, beta=1.0)
    assert batch["t"].tolist() == [*range(30, 50)] * 3 and set(batch["weights"]) == {1}
    assert buffer._it_sum.sum() == 3 and buffer.stats()["added_count"] == 60
