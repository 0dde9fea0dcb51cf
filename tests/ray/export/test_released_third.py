"""What 2.61.0 build 29 stored opens whole: a camera policy, a replay buffer, an exported file."""

import numpy as np
import pytest
import released_third
from ray.rllib.algorithms.algorithm import Algorithm

pytestmark = [pytest.mark.environments("torch_export"), pytest.mark.essential]


@pytest.fixture
def expected(tmp_path):
    return released_third.unpack("torch", tmp_path)


@pytest.mark.parametrize("name", ["camera", "camera.onnx"])
def test_the_camera_policy_acts_as_it_did(name, expected, tmp_path):
    found = released_third.camera_actions(tmp_path / name)
    np.testing.assert_allclose(found, expected["camera"], rtol=1e-4)


def test_the_camera_policy_acts_so_after_another_save(expected, tmp_path):
    algorithm = Algorithm.from_checkpoint(tmp_path / "camera")
    algorithm.save(str(tmp_path / "again"))
    assert algorithm.train()["training_iteration"] == 2
    algorithm.stop()
    found = released_third.camera_actions(tmp_path / "again")
    np.testing.assert_allclose(found, expected["camera"], rtol=1e-4)


def test_the_replay_buffer_holds_its_steps_and_priorities(expected, tmp_path):
    algorithm = Algorithm.from_checkpoint(tmp_path / "replay")
    found, stored = released_third.replayed(algorithm), expected["replay"]
    np.testing.assert_allclose(found.pop("weights"), stored.pop("weights"), rtol=1e-6)
    assert found == stored and stored["steps"]
    assert algorithm.train()["training_iteration"] == 2
    algorithm.stop()
