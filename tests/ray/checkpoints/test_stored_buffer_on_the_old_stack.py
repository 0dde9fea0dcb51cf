"""The old API stack's replay buffer goes through a checkpoint whole, and in little memory."""

import pytest
from stored_buffers import IMAGE, building, check_memory, check_whole, filled

pytestmark = pytest.mark.environments("torch", "tf")


@pytest.fixture
def build():
    with building() as one:
        yield one


def test_it_takes_little_extra_memory(build, tmp_path):
    check_memory(build("old", 1500), "old", 1500, IMAGE, 50, tmp_path)


def test_it_comes_back_whole(build, tmp_path):
    check_whole("old", build, tmp_path)


def test_a_refused_checkpoint_leaves_the_buffer(build, tmp_path):
    algorithm = filled(build("old"), "old")
    algorithm.save(str(tmp_path))
    (tmp_path / "policies" / "default_policy" / "policy_state.pkl").unlink()
    with pytest.raises((ValueError, FileNotFoundError), match="policy_state"):
        algorithm.restore(str(tmp_path))
    assert len(algorithm.local_replay_buffer) == 64
