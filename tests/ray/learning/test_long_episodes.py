"""Episodes that are longer than the replay buffer."""

import copy
import math

import gymnasium as gym
import numpy as np
import pytest
from ray.rllib.algorithms.dqn import DQNConfig
from ray.rllib.algorithms.sac import SACConfig
from ray.rllib.utils import replay_buffers
from replaying import KINDS, Clock, Stream, TeamStream, config_with

pytestmark = pytest.mark.environments("torch")

ONE_AGENT, TEAMS = ["compact", "prioritized", "uniform"], ["team", "prioritized team"]
ENDLESS, CAPACITY, GAMMA = math.inf, 32, 0.5
# The lengths of each env's episodes, and the steps that an env makes at a time.
RUNS = {
    "endless": ([[ENDLESS]], 1),
    "long and short in turn": ([[75, 4, 9]], 5),
    "two endless": ([[ENDLESS], [ENDLESS]], 3),
    "endless beside short": ([[ENDLESS], [4, 9]], 2),
    "a chunk longer than the buffer": ([[ENDLESS]], 150),
    "chunks that overflow together": ([[ENDLESS], [50], [ENDLESS]], 20),
}


def empty(kind, capacity=CAPACITY):
    if kind == "compact":
        from ray.rllib._distro.speed.replay.compact_buffer import CompactBuffer as make
    else:
        make = getattr(replay_buffers, KINDS[kind])
    np.random.seed(0)
    return make(capacity, alpha=1.0)


def rounds(kind, lengths, steps):
    streams = [(TeamStream if kind in TEAMS else Stream)(*env) for env in enumerate(lengths)]
    for turn in range(max(4, 130 // steps)):
        # RLlib cannot sample until each module has a step.
        count = max(steps, 3) if turn == 0 and kind in TEAMS else steps
        yield [chunk for stream in streams for chunk in stream.chunks(count)]


def draw(buffer, count=8):
    options = {"beta": 1.0, "gamma": GAMMA, "batch_length_T": 0, "sample_episodes": True}
    return buffer.sample(count, n_step=3, **options)


def steps_in(episodes):
    """Each as (which episode and agent, time)."""
    singles = [own for it in episodes for own in getattr(it, "agent_episodes", {None: it}).values()]
    return [tuple(seen) for own in singles if len(own) for seen in own.get_observations()[:-1]]


def held(buffer):
    return steps_in(copy.deepcopy(buffer).episodes)  # The compact buffer itself stays compact.


@pytest.mark.parametrize("kind", ONE_AGENT)
@pytest.mark.parametrize(
    "lengths", [[ENDLESS], [100, ENDLESS]], ids=["endless", "after a long one"]
)
def test_one_endless_episode_leaves_its_newest_steps(kind, lengths):
    buffer, added = empty(kind), []
    for chunks in rounds(kind, [lengths], 3):
        buffer.add(chunks)
        added += steps_in(chunks)
        assert len(buffer) <= CAPACITY, "the buffer grew beyond its capacity"
        assert held(buffer) == added[-CAPACITY:]
    metrics = buffer.metrics.peek()
    assert buffer.get_added_timesteps() == metrics["num_env_steps_added"] == len(added)
    assert metrics["num_env_steps_evicted"] == len(added) - CAPACITY


def check_transition(step, stored):
    (name, time), (same_name, later) = step.get_observations()
    span = step.get_extra_model_outputs("n_step", -1)
    assert (name, time) in stored and (same_name, later) == (name, time + span)
    assert span == 3 or (name, later) not in stored
    assert step.get_rewards(0) == sum(GAMMA**i * (time + 1 + i) for i in range(span))


@pytest.mark.parametrize("run", RUNS)
@pytest.mark.parametrize("kind", ONE_AGENT + TEAMS)
def test_every_transition_and_count_stays_right(kind, run):
    buffer = empty(kind)
    for chunks in rounds(kind, *RUNS[run]):
        buffer.add(chunks)
        stored = held(buffer)
        assert 0 < len(buffer) == buffer._num_timesteps <= CAPACITY
        assert len(set(stored)) == len(stored)
        for step in draw(buffer, 4):
            check_transition(step, stored)
        if kind in TEAMS:
            counts = map(buffer.get_num_timesteps, buffer.get_module_ids())
            rows = sum(map(len, buffer._module_to_indices.values()))
            assert sum(counts) == rows == buffer.get_num_agent_timesteps() == len(stored)
            assert len(stored) < 2.2 * CAPACITY
            assert all(len(episode.agent_episodes) < 8 for episode in buffer.episodes)
    assert steps_in(chunks[-1:])[-1] in stored
    assert len(buffer) > CAPACITY * 0.7 and buffer.get_num_episodes() < 10


@pytest.mark.parametrize("kind", ["compact", "prioritized", "prioritized team"])
def test_a_step_keeps_its_priority(kind):
    buffer, given, compared = empty(kind), {}, 0
    for chunks in rounds(kind, [[ENDLESS], [50]], 3):
        buffer.add(chunks)
        sample = draw(buffer)
        for module in {step.module_id for step in sample}:
            own = [step for step in sample if step.module_id == module]
            names = [tuple(step.get_observations(0)) for step in own]
            # With alpha and beta at 1, a weight is inversely proportional to the priority.
            products = [
                step.get_extra_model_outputs("weights", -1) * given[name]
                for step, name in zip(own, names, strict=True)
                if name in given
            ]
            assert products == pytest.approx(products[:1] * len(products))
            compared += len(products)
            given |= {name: 1 + float(name[1]) % 7 for name in names}
            buffer.update_priorities(np.array([given[name] for name in names]), module)
    assert compared > 100


@pytest.mark.parametrize("run", RUNS)
def test_the_compact_buffer_draws_as_rllibs_own(run):
    pair = empty("compact"), empty("prioritized")
    for turn, chunks in enumerate(rounds("compact", *RUNS[run])):
        results = []
        for buffer in pair:
            buffer.add(chunks)
            sample = draw(buffer)
            buffer.update_priorities(np.arange(1.0, 9))
            results.append([steps_in(sample), [step.is_terminated for step in sample]])
        assert results[0] == results[1]
        if turn == 20:
            pair[0].set_state(copy.deepcopy(pair[1].get_state()))
    assert type(pair[0]) is not type(pair[1])
    assert pair[0].metrics.peek() == pair[1].metrics.peek()
    assert pair[0]._indices == pair[1]._indices and pair[0]._free_nodes == pair[1]._free_nodes


def test_the_oldest_step_still_has_its_lookback():
    buffer = empty("uniform")
    for chunks in rounds("uniform", [[ENDLESS]], 5):
        buffer.add(chunks)
    starts = set()
    for row in buffer.sample(1000, n_step=1, batch_length_T=4, lookback=1, sample_episodes=True):
        time = row.get_observations(0)[1]
        before = row.get_extra_model_outputs("state_out", -1, neg_index_as_lookback=True)
        assert before == time == row.t_started == row.get_infos(0)["time"]
        starts.add(time)
    assert min(starts) == 130 - CAPACITY


def test_dreamers_sequences_are_unbroken():
    buffer = empty("uniform")
    for chunks in rounds("uniform", [[ENDLESS]], 5):
        buffer.add(chunks)
    batch = buffer.sample(batch_size_B=50, batch_length_T=6)
    times, going_on = batch["obs"][..., 1], ~batch["is_first"][:, 1:]
    assert times.min() == 130 - CAPACITY
    assert (np.diff(times)[going_on] == 1).all()
    assert (batch["rewards"] == times)[:, 1:][going_on].all()


@pytest.mark.parametrize("kind", ["prioritized", "uniform", *TEAMS])
def test_shorter_episodes_are_left_to_rllib(kind):
    ours, rllibs = empty(kind), empty(kind)
    lengths = [[1, CAPACITY, 5, 20]] if kind not in TEAMS else [[1, 9, 5]]
    for chunks in rounds(kind, lengths, 3):
        ours.add(list(chunks))
        type(rllibs).add.__wrapped__(rllibs, list(chunks))
        assert ours._indices == rllibs._indices
        assert steps_in(draw(ours)) == steps_in(draw(rllibs))
    assert ours.metrics.peek() == rllibs.metrics.peek() and ours.get_num_episodes_evicted() > 5


def test_a_large_buffer_drops_a_hundredth_at_a_time():
    buffer, stream, sizes = empty("compact", 1000), Stream(0, [ENDLESS]), set()
    buffer.add(stream.chunks(1000))
    for _ in range(30):
        buffer.add(stream.chunks(1))
        sizes.add(len(buffer))
    assert sizes == set(range(991, 1001))


def with_lstm():
    config = config_with("uniform", CAPACITY).training(train_batch_size_per_learner=16)
    lstm = {"use_lstm": True, "max_seq_len": 4, "lstm_cell_size": 2}
    return config.rl_module(model_config={"fcnet_hiddens": [2], "head_fcnet_hiddens": [2], **lstm})


def dreamer():
    from ray.rllib.algorithms.dreamerv3 import DreamerV3Config

    config = DreamerV3Config().environment(Clock).env_runners(rollout_fragment_length=16)
    config.training(model_size="nano", batch_size_B=2, batch_length_T=8, horizon_H=2)
    config.training(training_ratio=1, replay_buffer_config={"capacity": CAPACITY})
    return config.reporting(min_time_s_per_iteration=0, min_sample_timesteps_per_iteration=40)


TORQUE = gym.spaces.Box(-1, 1, (1,))
TRAININGS = {
    "DQN": lambda: config_with("prioritized", CAPACITY, DQNConfig).training(n_step=3),
    "SAC": lambda: config_with("prioritized", CAPACITY, SACConfig, actions=TORQUE),
    "two envs": lambda: config_with("uniform", CAPACITY).env_runners(num_envs_per_env_runner=2),
    "LSTM": with_lstm,
    "three agents of one module": lambda: config_with("prioritized team", CAPACITY),
    "two teams": lambda: config_with("team", CAPACITY).env_runners(num_envs_per_env_runner=2),
    "DreamerV3": dreamer,
}


@pytest.mark.parametrize("name", TRAININGS)
def test_it_trains_in_an_env_that_never_ends(name):
    algorithm = TRAININGS[name]().build_algo()
    try:
        result = [algorithm.train() for _ in range(4)][-1]
        buffer = getattr(algorithm, "replay_buffer", algorithm.local_replay_buffer)
    finally:
        algorithm.stop()
    envs = algorithm.config.num_envs_per_env_runner
    now, times = result["num_env_steps_sampled_lifetime"] // envs, {t for _, t in held(buffer)}
    assert len(buffer) == CAPACITY and now > 2 * CAPACITY
    assert times == set(range(int(now) - CAPACITY // envs, int(now)))
    assert result["learners"]["__all_modules__"]["num_env_steps_trained"] > 0
