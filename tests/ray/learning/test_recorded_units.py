"""RLlib records what the environment gave and received, and old recordings keep their meaning."""

import contextlib
import json
import tarfile

import demonstrations
import numpy as np
import pytest
import ray
from demonstrations import MODES, OLD_MODE, Valve, at_places, pupil, record, running, teacher
from ray.rllib.algorithms.algorithm import Algorithm
from ray.rllib.offline import JsonReader
from ray.rllib.utils.compression import unpack_if_needed
from released_recordings import ARCHIVE, NEAR_ZERO
from scenarios.processes import run_on_stock
from training import built, raises, start_ray

pytestmark = [pytest.mark.environments("torch", "tf"), pytest.mark.usefixtures("patient_ray")]

slow = pytest.mark.slow
USUAL = MODES[0]
NEW_STACK = pytest.mark.skipif(USUAL != "new", reason="Only the new API stack has this")


def recorder(kind, folder, steps=100, **options):
    if kind == "json":
        return teacher(OLD_MODE, folder, steps, **options).environment(clip_rewards=1.0)
    start_ray()
    config = teacher("new", folder, steps, **options)
    if kind == "columns":  # Its episodes are cut, and those of two environments are mixed.
        config.env_runners(batch_mode="truncate_episodes", num_envs_per_env_runner=2)
    return config.offline_data(output_write_episodes=kind == "episodes")


def steps_in(kind, folder):
    """As in Valve.log."""
    names = ("obs", "actions", "rewards", "new_obs")
    if kind == "json":
        batches = [batch["default_policy"] for batch in JsonReader(str(folder)).read_all_files()]
        return np.vstack([np.column_stack([batch[name] for name in names]) for batch in batches])
    import msgpack
    import msgpack_numpy
    import pyarrow.parquet
    from ray.rllib.env.single_agent_episode import SingleAgentEpisode

    rows, found = pyarrow.parquet.read_table(folder).to_pylist(), []
    if kind == "columns":
        return np.array(
            [np.hstack([unpack_if_needed(row[name]) for name in names]) for row in rows]
        )
    for row in rows:
        state = msgpack.unpackb(row["item"], object_hook=msgpack_numpy.decode)
        episode = SingleAgentEpisode.from_state(state)
        seen = episode.get_observations()
        found += zip(seen, episode.get_actions(), episode.get_rewards(), seen[1:], strict=False)
    return np.array(list(map(np.hstack, found)))


def by_action(steps):
    return np.array(sorted(map(tuple, steps), key=lambda step: step[1]))


def cloned(config, places=demonstrations.PLACES):
    with running(config) as algorithm:
        algorithm.train()
        return at_places(algorithm, places)


KINDS = ["episodes", pytest.param("columns", marks=slow)] * (USUAL == "new") + ["json"]


@pytest.mark.parametrize("kind", KINDS)
def test_it_holds_what_the_environment_gave_and_received(kind, tmp_path):
    wanted = record(recorder(kind, tmp_path, 104 if kind == "columns" else 100, filtered=True))
    log = Valve.log[:100] if kind == "json" else Valve.log  # That sampler is one step ahead.
    np.testing.assert_allclose(by_action(steps_in(kind, tmp_path)), by_action(log), rtol=1e-6)
    config = pupil(OLD_MODE if kind == "json" else "new", "BC", tmp_path, 80, 100, filtered=True)
    np.testing.assert_allclose(cloned(config), wanted, atol=5)


@slow
def test_the_old_stack_records_single_steps_of_each_agent(tmp_path):
    """Although it trains on sums of three rewards, and cuts the episodes."""
    from ray.rllib.env.multi_agent_env import make_multi_agent

    config = demonstrations.config_for(OLD_MODE, "SAC", filtered=True).training(n_step=3)
    config.environment(make_multi_agent(Valve), env_config={"num_agents": 2})
    config.env_runners(rollout_fragment_length=3, num_envs_per_env_runner=2)
    config.offline_data(output=str(tmp_path), output_write_episodes=False)
    config.training(replay_buffer_config={"type": "MultiAgentReplayBuffer", "capacity": 99})
    with running(config) as algorithm:
        Valve.log.clear()
        count = sum(algorithm.env_runner.sample().agent_steps() for _ in range(5))
    found = steps_in("json", tmp_path)
    assert len(found) == count
    assert all(np.isclose(step, Valve.log).all(axis=1).any() for step in found)


def test_stocks_units_can_still_be_recorded(tmp_path):
    record(teacher(OLD_MODE, tmp_path, 10).update_from_dict({"output_units": "stock"}))
    actions = steps_in("json", tmp_path)[:, 1]
    np.testing.assert_allclose(
        50 + 50 * actions.clip(-1, 1), np.array(Valve.log)[:10, 1], rtol=1e-5
    )


@slow
@NEW_STACK
def test_stock_ray_refuses_episodes_that_it_would_misread(tmp_path):
    record(recorder("episodes", tmp_path / "valve", 5))
    cart = recorder("episodes", tmp_path / "cart", 5)
    with built(cart.environment("CartPole-v1", observation_space=None, action_space=None)) as it:
        it.train()
    printed = run_on_stock(f"""
        import msgpack, msgpack_numpy, pyarrow.parquet
        from ray.rllib.env.single_agent_episode import SingleAgentEpisode

        for name in ("cart", "valve"):
            item = pyarrow.parquet.read_table(f"{tmp_path}/{{name}}")["item"][0].as_py()
            state = msgpack.unpackb(item, object_hook=msgpack_numpy.decode)
            try:
                SingleAgentEpisode.from_state(state)
                print(name, "opens")
            except ValueError as error:
                print(name, error)
    """)
    assert "cart opens" in printed and "stock Ray would misread this recording" in printed


@slow
@NEW_STACK
def test_offline_evaluation_scores_the_actions_that_were_learned(tmp_path):
    record(recorder("episodes", tmp_path).environment(env_config={"places": NEAR_ZERO}))
    config = pupil("new", "BC", tmp_path).offline_data(input_read_episodes=True)
    config.offline_data(map_batches_kwargs={"concurrency": 1})
    config.evaluation(offline_evaluation_interval=1, offline_evaluation_type="eval_loss")
    config.evaluation(offline_eval_batch_size_per_runner=64, num_offline_eval_runners=0)
    with built(config) as algorithm:
        result = algorithm.train()
    scored = result["evaluation"]["offline_eval_runners"]["default_policy"]["total_eval_loss"]
    assert scored == pytest.approx(result["learners"]["default_policy"]["policy_loss"], abs=0.5)


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    folder = tmp_path_factory.mktemp("released")
    with tarfile.open(ARCHIVE) as archive:
        archive.extractall(folder, filter="data")
    return folder


def sent(released, name):
    return json.loads((released / "sent.json").read_text())[name]


@pytest.mark.parametrize("kind", ["plain", *["columns"] * (USUAL == "new")])
def test_an_earlier_recording_keeps_its_meaning(kind, released):
    config = pupil(USUAL, "BC", released / kind, 80, 100)
    if USUAL != "new":  # That stack has always taken actions to be the environment's.
        with raises("earlier release.*actions_in_input_normalized=True.*input_units"):
            cloned(config)
        config.offline_data(actions_in_input_normalized=True)
    np.testing.assert_allclose(cloned(config, NEAR_ZERO), sent(released, kind), atol=5)


def test_an_earlier_recording_of_filtered_observations_is_refused(released):
    for filtered in (True, False) if USUAL == "new" else (True,):
        config = pupil(USUAL, "BC", released / "filtered", filtered=filtered)
        with raises("behind a filter.*input_units.*record again"):
            cloned(config.offline_data(actions_in_input_normalized=True))


@slow
def test_an_earlier_run_resumes_as_it_was_trained(released, tmp_path):
    ray.shutdown()
    with contextlib.chdir(released):  # Its recording has a relative path, which the workers read.
        start_ray()
        algorithm = Algorithm.from_checkpoint(str(released / "checkpoint"))
        try:
            config = algorithm.config
            assert (config.input_units, config.max_advantage_weight) == ("stock", None)
            assert config.moving_average_sqd_adv_norm_start == 100
            np.testing.assert_allclose(
                at_places(algorithm, NEAR_ZERO), sent(released, "checkpoint"), 1e-5
            )
            algorithm.train()
            np.testing.assert_allclose(at_places(algorithm, NEAR_ZERO), (30, 80), atol=18)
        finally:
            algorithm.stop()
