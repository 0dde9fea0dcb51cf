"""A replay buffer goes through a checkpoint whole, and in little memory."""

import json
import shutil

import pytest
from ray.rllib.utils.replay_buffers import PrioritizedEpisodeReplayBuffer
from replaying import KINDS, drawn, fill
from scenarios.processes import run_on_stock
from stored_buffers import IMAGE, SENSORS, building, check_memory, check_whole, filled, future

pytestmark = pytest.mark.environments("torch")

NEW_KINDS = [kind for kind in KINDS if kind != "old"]


@pytest.fixture
def build():
    with building() as one:
        yield one


@pytest.mark.parametrize("kind", NEW_KINDS)
def test_it_comes_back_whole(kind, build, tmp_path):
    check_whole(kind, build, tmp_path)


@pytest.mark.parametrize(
    ("kind", "steps", "shape", "length"),
    [
        ("prioritized", 40_000, SENSORS, 500),
        ("prioritized", 4000, IMAGE, 4000),
        ("prioritized team", 2000, IMAGE, 50),
        *(pytest.param(kind, 2000, IMAGE, 50, marks=pytest.mark.slow) for kind in NEW_KINDS[:3]),
        pytest.param("prioritized", 1_000_000, SENSORS, 1000, marks=pytest.mark.slow),
    ],
    ids=str,
)
def test_it_takes_little_extra_memory(kind, steps, shape, length, build, tmp_path):
    check_memory(build(kind, steps), kind, steps, shape, length, tmp_path)


@pytest.mark.parametrize("kind", ["prioritized", "prioritized team"])
def test_a_run_in_an_endless_episode_goes_on(kind, build, tmp_path):
    algorithm = build(kind, 32)
    algorithm.train()
    algorithm.save(str(tmp_path))
    resumed = build(kind, checkpoint=tmp_path)
    assert drawn(resumed.local_replay_buffer, kind) == drawn(algorithm.local_replay_buffer, kind)
    resumed.train()
    algorithm.restore(str(tmp_path))  # Its env goes on with the stored episode.
    algorithm.train()
    assert len(resumed.local_replay_buffer) == len(algorithm.local_replay_buffer) == 32


@pytest.mark.parametrize("switches", ["10", "01"])
def test_it_opens_with_the_other_setting_of_the_switch(switches, build, tmp_path, monkeypatch):
    monkeypatch.setenv("RLLIB_SHORTCUTS", switches[0])
    first = filled(build("prioritized"), "prioritized")
    first.save(str(tmp_path))
    monkeypatch.setenv("RLLIB_SHORTCUTS", switches[1])
    second = build("prioritized", checkpoint=tmp_path)
    without = (first, second)[switches.index("0")]
    assert type(without.local_replay_buffer) is PrioritizedEpisodeReplayBuffer
    ours, theirs = (drawn(it.local_replay_buffer, "prioritized") for it in (first, second))
    assert [step[:2] for step in ours] == [step[:2] for step in theirs]
    assert [step[2] for step in ours] == pytest.approx([step[2] for step in theirs], rel=1e-12)
    second.train()


class Counting(PrioritizedEpisodeReplayBuffer):
    restores = 0

    def get_state(self):
        return {**super().get_state(), "restores": self.restores}

    def set_state(self, state):
        super().set_state(state)
        self.restores = state.get("restores", 0) + 1


def test_a_users_own_buffer_keeps_its_own_state(build, tmp_path):
    plain, own = filled(build("prioritized"), "prioritized"), build("prioritized")
    own.local_replay_buffer = Counting(64, alpha=0.6)
    plain.save(str(tmp_path))
    own.restore(str(tmp_path))
    own.save(str(tmp_path))
    expected = future(own, "prioritized")
    own.restore(str(tmp_path))
    assert own.local_replay_buffer.restores == 2 and future(own, "prioritized") == expected


@pytest.mark.parametrize("way", ["state", "saved state", "msgpack"])
def test_states_and_msgpack_hold_it_too(way, build, tmp_path):
    if way == "msgpack":
        pytest.importorskip("msgpack_numpy")
    algorithm = filled(build("prioritized"), "prioritized")
    state = algorithm.get_state()
    if way != "state":
        options = {"use_msgpack": True} if way == "msgpack" else {"state": state}
        algorithm.save_to_path(tmp_path, **options)
    expected = future(algorithm, "prioritized")
    algorithm.set_state(state) if way == "state" else algorithm.restore_from_path(tmp_path)
    assert future(algorithm, "prioritized") == expected


def test_a_missing_or_damaged_buffer_is_refused_and_the_present_one_stays(build, tmp_path):
    algorithm = filled(build("prioritized"), "prioritized")
    algorithm.save(str(tmp_path))
    file, steps = tmp_path / "replay_buffer" / "buffer.pickles", len(algorithm.local_replay_buffer)
    whole = file.read_bytes()
    for harm in (
        lambda: file.write_bytes(whole[:900] + bytes(9) + whole[909:]),
        lambda: file.write_bytes(whole[:-40]),
        lambda: file.write_bytes(b""),
        file.unlink,
        lambda: shutil.rmtree(file.parent),
    ):
        harm()
        with pytest.raises((ValueError, FileNotFoundError), match="replay_buffer"):
            algorithm.restore(str(tmp_path))
        assert len(algorithm.local_replay_buffer) == steps


def test_a_checkpoint_without_a_buffer_that_fits_leaves_it(build, tmp_path):
    algorithm = filled(build("prioritized"), "prioritized")
    build("prioritized", store_buffer_in_checkpoints=False).save(str(tmp_path / "none"))
    algorithm.restore(str(tmp_path / "none"))
    build("prioritized", 1000).save(str(tmp_path / "larger"))
    with pytest.raises(ValueError, match="capacity of 1000"):
        algorithm.restore(str(tmp_path / "larger"))
    build("uniform").save(str(tmp_path / "uniform"))
    with pytest.raises(ValueError, match="no priorities"):
        algorithm.restore(str(tmp_path / "uniform"))
    assert len(algorithm.local_replay_buffer) == 60


ON_STOCK = """
    import json, pathlib, random, sys
    from ray.rllib.algorithms.algorithm import Algorithm
    from ray.rllib.utils.from_config import from_config
    from ray.rllib.utils.replay_buffers import ReplayBuffer
    from replaying import drawn
    from training import start_ray

    start_ray(1)
    folder = pathlib.Path(sys.argv[1])
    Algorithm.from_checkpoint(str(folder / "new")).train()
    # Stock Ray builds no buffer on the old stack without such help.
    Algorithm._create_local_replay_buffer_if_necessary = lambda self, config: from_config(
        ReplayBuffer, config["replay_buffer_config"]
    )
    old = Algorithm.from_checkpoint(str(folder / "old"))
    old.save(str(folder / "stock"))
    random.seed(0)
    (folder / "drawn.json").write_text(json.dumps(drawn(old.local_replay_buffer, "old")))
"""


def test_stock_ray_opens_ours_and_we_open_its(build, tmp_path):
    filled(build("prioritized"), "prioritized").save(str(tmp_path / "new"))
    assert b"_distro" not in (tmp_path / "new" / "replay_buffer" / "buffer.pickles").read_bytes()
    old = build("old", 300)
    fill(old.local_replay_buffer, "old", 200, (2,), length=10)
    old.save(str(tmp_path / "old"))
    run_on_stock(ON_STOCK, str(tmp_path))
    expected = future(old, "old")
    assert json.loads((tmp_path / "drawn.json").read_text()) == expected[1]
    old.restore(str(tmp_path / "stock"))
    assert future(old, "old") == expected
