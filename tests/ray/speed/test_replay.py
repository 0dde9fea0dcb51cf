"""The compact replay buffer beside RLlib's own, which it must be mistaken for."""

import copy
import pickle
import tracemalloc

import numpy as np
import pytest
import tree
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from ray.rllib.algorithms.dqn import DQNConfig
from ray.rllib.algorithms.sac import SACConfig
from ray.rllib.env.single_agent_episode import SingleAgentEpisode
from ray.rllib.utils.replay_buffers import PrioritizedEpisodeReplayBuffer as General

pytestmark = pytest.mark.environments("torch")


def compact(*arguments, **options):
    from ray.rllib._distro.speed.replay.compact_buffer import CompactBuffer

    return CompactBuffer(*arguments, **options)


class Envs:
    """Gives chunks of episodes, as an env runner does."""

    def __init__(self, count, nested=False, shape=(2,)):
        self.random, self.nested, self.shape = np.random.default_rng(0), nested, shape
        self.running = [self.begin() for _ in range(count)]

    def look(self):
        seen = self.random.random(self.shape, np.float32)
        return {"arm": seen, "gear": np.int64(1)} if self.nested else seen

    def begin(self):
        episode = SingleAgentEpisode()
        episode.add_env_reset(self.look())
        return episode

    def sample(self, steps, ending=0.15):
        chunks = []
        for env, episode in enumerate(self.running):
            for _ in range(steps):
                end, how, reward = self.random.random(3)
                episode.add_env_step(
                    self.look(),
                    self.random.integers(3),
                    reward,
                    {"pay": reward} if how < 0.3 else {},
                    terminated=end < ending and how < 0.5,
                    truncated=end < ending and how >= 0.5,
                    extra_model_outputs={"action_logp": np.float32(-reward)},
                )
                if episode.is_done:
                    break
            self.running[env] = self.begin() if episode.is_done else episode.cut(1)
            chunks.append(episode.to_numpy())
        return chunks


def contents(episode):
    outputs = {key: column.get() for key, column in episode.extra_model_outputs.items()}
    columns = [episode.get_observations(), episode.get_actions(), episode.get_rewards(), outputs]
    ends = [episode.is_terminated, episode.is_truncated, episode.t_started, episode.t]
    return [columns, episode.get_infos(), ends]


def assert_alike(ours, theirs):
    tree.map_structure(lambda a, b: np.testing.assert_allclose(a, b, rtol=1e-12), ours, theirs)


@settings(derandomize=True, deadline=None, database=None, max_examples=25, phases=[Phase.generate])
@given(
    capacity=st.integers(60, 200),
    envs=st.integers(1, 4),
    steps=st.integers(1, 5),
    n_step=st.sampled_from([1, 3, (1, 4)]),
    nested=st.booleans(),
    interruption=st.sampled_from(["state", "general state", "pickle", "none"]),
)
def test_it_draws_evicts_and_counts_as_rllibs_own(
    capacity, envs, steps, n_step, nested, interruption
):
    ours, theirs = compact(capacity, alpha=0.6), General(capacity, alpha=0.6)
    ours.rng, source = copy.deepcopy(theirs.rng), Envs(envs, nested)
    for turn in range(60):
        chunks = source.sample(steps)
        errors, drawn = source.random.random(8) * 3, []
        for buffer in (ours, theirs):
            buffer.add(chunks)
            sample = buffer.sample(8, n_step=n_step, beta=0.4, gamma=0.9)
            buffer.update_priorities(errors)
            drawn.append([list(map(contents, sample)), buffer.metrics.reduce(compile=True)])
        assert_alike(*drawn)
        if turn == 40 and interruption == "pickle":
            ours = pickle.loads(pickle.dumps(ours))
        elif turn == 40 and interruption != "none":
            ours.set_state(copy.deepcopy((ours if interruption == "state" else theirs).get_state()))
    assert (type(ours) is General) == (interruption == "pickle")
    assert_alike(*([contents(episode) for episode in b.episodes] for b in (ours, theirs)))
    assert ours._indices == theirs._indices and ours._free_nodes == theirs._free_nodes
    assert_alike(ours._sum_segment.value, theirs._sum_segment.value)
    assert_alike(ours._min_segment.value, theirs._min_segment.value)


def test_a_change_to_a_stored_episode_is_replayed():
    buffer = compact(100)
    buffer.add(Envs(1).sample(5, ending=1))
    buffer.episodes[0].set_rewards(new_data=np.array([42.0]))
    assert buffer.sample(1)[0].get_rewards() == [42]


def peak_megabytes(action):
    tracemalloc.start()
    try:
        action()
        return tracemalloc.get_traced_memory()[1] / 2**20
    finally:
        tracemalloc.stop()


def test_an_empty_buffer_is_small():
    import psutil

    def growth(capacity):
        config, before = SACConfig().environment("Pendulum-v1"), psutil.Process().memory_info().rss
        config.replay_buffer_config["capacity"] = capacity
        return config.build_algo(), (psutil.Process().memory_info().rss - before) / 2**20

    (_, _), (_, small), (_, full) = map(growth, (1000, 1000, 1_000_000))
    assert full - small < 20, f"an empty buffer takes {full - small:.0f} MB"


def test_a_late_step_does_not_copy_its_episode():
    buffer, camera = compact(1000), Envs(1, shape=(64, 64, 3))
    for _ in range(200):
        buffer.add(camera.sample(1, ending=0))
    chunks = [camera.sample(1, ending=0) for _ in range(5)]
    assert sorted(peak_megabytes(lambda it=it: buffer.add(it)) for it in chunks)[2] < 0.2


@pytest.mark.parametrize(("make", "env"), [(DQNConfig, "CartPole-v1"), (SACConfig, "Pendulum-v1")])
def test_the_batch_is_what_the_connectors_would_make(make, env):
    from ray.rllib._distro.speed import connectors
    from ray.rllib.core.learner.training_data import TrainingData

    config = make().environment(env).training(n_step=3, train_batch_size_per_learner=64)
    algorithm = config.debugging(seed=0).build_algo()
    buffer, learner = algorithm.local_replay_buffer, algorithm.learner_group._learner
    buffer.add(algorithm.env_runner.sample(num_timesteps=230))
    assert connectors.replayed_batch(algorithm) is None, "the first is timed"
    random = copy.deepcopy(buffer.rng)
    quick = connectors.replayed_batch(algorithm)["default_policy"]
    buffer.rng = random
    episodes = buffer.sample(64, n_step=3, beta=0.4, gamma=config.gamma)
    general = learner._make_batch_if_necessary(TrainingData(episodes=episodes))["default_policy"]
    assert quick.keys() == general.keys()
    for name in quick:
        np.testing.assert_array_equal(quick[name].numpy(), general[name].numpy(), strict=True)
    learner._learner_connector.append(type("Mine", (type(learner._learner_connector[0]),), {})())
    assert [connectors.replayed_batch(algorithm) for _ in range(3)] == [None] * 3
