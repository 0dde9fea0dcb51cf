"""BC and its relatives learn from a user's recording, and then act as the demonstrator did."""

import re

import demonstrations
import numpy as np
import pytest
import ray
import tree
from demonstrations import MODES, PLACES, acts, at_places, columns_of, pupil, running, write
from gymnasium.spaces import Box, Dict, Discrete, Tuple
from scenarios.processes import ROOT, run_python
from training import built, raises

pytestmark = [pytest.mark.environments("torch", "tf"), pytest.mark.usefixtures("patient_ray")]

slow = pytest.mark.slow
USUAL = MODES[0]
EACH_MODE = pytest.mark.parametrize(
    "mode", [pytest.param(mode, marks=[slow] * (mode != "new")) for mode in MODES]
)
NEW_STACK = pytest.mark.skipif(USUAL != "new", reason="Only the new API stack has this")
SEEN = Box(-20, 30, (1,))


def with_spaces(config, observations=SEEN, actions=Discrete(2)):  # noqa: B008
    return config.environment(None, observation_space=observations, action_space=actions)


def trained(config, look=at_places):
    with running(config) as algorithm:
        algorithm.train()
        return look(algorithm)


def assert_near(sent, wanted=(30, 80), leeway=5):
    assert np.allclose(sent, wanted, rtol=0, atol=leeway), f"The clone sends {sent}, not {wanted}"


def cases():
    for mode in MODES:
        for name in ("BC", "MARWIL", "CQL", *["IQL"] * (mode == "new")):
            quick = mode == "new" or (mode, name) == ("tf2", "BC")
            yield pytest.param(mode, name, marks=[] if quick else slow)


@pytest.mark.timeout(150)  # On two cores, stock Ray's reading waits for CPUs for ever.
@pytest.mark.parametrize(("mode", "name"), list(cases()))
def test_it_sends_the_recorded_actions(mode, name, tmp_path):
    """In a Box from 0 to 100, behind a filter, and with no cluster."""
    write(mode, tmp_path, demonstrations.demonstrated())
    was_started = ray.is_initialized()
    updates = 400 if name == "MARWIL" else 150  # Its critic must have become exact.
    assert_near(trained(pupil(mode, name, tmp_path, updates, filtered=True)), leeway=7)
    assert ray.is_initialized() == was_started


@pytest.mark.parametrize(
    ("mode", "name"),
    [("new", "IQL")] * (USUAL == "new") + [pytest.param(it, "CQL", marks=slow) for it in MODES],
)
def test_a_few_actions_on_a_bound_do_not_outweigh_the_rest(mode, name, tmp_path):
    """One in ten is 100, and the others are near 30. With a bound at 7, the clone sends 66."""
    columns = demonstrations.demonstrated(wanted=(30, 30))
    columns["actions"][::10] = [[100.0]] * 20
    write(mode, tmp_path, columns)
    expected = 50 + 50 * np.tanh(0.9 * np.arctanh(-0.4) + 0.1 * np.arctanh(0.99))
    assert_near(trained(pupil(mode, name, tmp_path, filtered=True)).mean(), expected, leeway=8)


@EACH_MODE
def test_the_filter_is_restored_with_the_weights(mode, tmp_path):
    columns = demonstrations.demonstrated()
    for name in ("near", "far"):
        (tmp_path / name).mkdir()
        write(mode, tmp_path / name, columns)
        columns["obs"] = (np.array(columns["obs"]) + 10).tolist()
    with running(pupil(mode, "BC", tmp_path / "near", filtered=True)) as algorithm:
        algorithm.train()
        algorithm.save(str(tmp_path / "saved"))
        sent = at_places(algorithm)
    with running(pupil(mode, "BC", tmp_path / "far", filtered=True)) as algorithm:
        algorithm.restore(str(tmp_path / "saved"))
        np.testing.assert_array_equal(at_places(algorithm), sent)


@pytest.mark.parametrize("runners", [0, pytest.param(1, marks=slow)])
@EACH_MODE
def test_evaluation_acts_behind_the_filter_of_the_recording(mode, runners, tmp_path):
    config = pupil(mode, "BC", write(mode, tmp_path, demonstrations.demonstrated()), filtered=True)
    # On its own, a filter that saw only this place would make 0 of it.
    other = {"explore": False, "env_config": {"places": PLACES[1:]}, "input": "sampler"}
    config.evaluation(evaluation_interval=1, evaluation_duration=2, evaluation_config=other)
    config.evaluation(evaluation_num_env_runners=runners)
    with (built if runners else running)(config) as algorithm:
        earned = algorithm.train()["evaluation"]["env_runners"]["episode_return_mean"]
    assert earned == pytest.approx(5 * (5 - 0.3), abs=0.25)


@EACH_MODE
def test_an_lstm_learns_from_single_steps_and_across_sequences(mode, tmp_path):
    """The demonstrator repeats a cue, and then its opposite, which is in the second sequence."""
    episodes = [
        [([(2.0 * cue - 1) * (t == 0)], cue ^ (t >= 3), 0.0) for t in range(6)] for cue in (0, 1)
    ]
    columns = columns_of(episodes * 10)
    if mode == "new":
        order = np.random.default_rng(0).permutation(120)
        columns = {name: [values[i] for i in order] for name, values in columns.items()}
    write(mode, tmp_path, columns, steps_in_a_line=1)
    memory = {"use_lstm": True, "lstm_cell_size": 16, "max_seq_len": 4}
    config = with_spaces(pupil(mode, "BC", tmp_path, size=24, **memory))
    shown = [[seen for seen, *_ in steps] for steps in episodes]
    played = trained(config, lambda algorithm: acts(algorithm, *shown))
    assert played.tolist() == [0, 0, 0, 1, 1, 1, 1, 1, 1, 0, 0, 0]


def chance_and_value(algorithm, seen):
    """Of action 1."""
    seen = np.float32([seen])
    if algorithm.config.enable_rl_module_and_learner:
        import torch

        module, batch = algorithm.get_module(), {"obs": torch.from_numpy(seen)}
        logits = module.forward_inference(batch)["action_dist_inputs"][0].detach()
        value = module.compute_values(batch).item()
    else:
        policy = algorithm.get_policy()
        logits = policy.compute_single_action(seen[0])[2]["action_dist_inputs"]
        value = float(policy._value(obs=seen, seq_lens=np.int32([1])))
    return 1 / (1 + np.exp(float(logits[0] - logits[1]))), value


def rewarded():
    for mode in MODES:
        for unit in (0.01, 1, 3000):
            quick = mode == "new" or (mode, unit) == ("tf2", 3000)
            yield pytest.param(mode, unit, marks=[] if quick else slow)


@pytest.mark.parametrize(("mode", "unit"), list(rewarded()))
def test_marwil_learns_from_later_rewards_in_any_unit(mode, unit, tmp_path):
    """Six times in ten the recording takes 0.25 at once, and else waits for 1."""
    start, poor, rich = np.eye(3).tolist()
    takes, waits = (
        [(start, 0, 0.25 * unit), (poor, 0, 0.0)],
        [(start, 1, 0.0), (rich, 0, 1.0 * unit)],
    )
    write(mode, tmp_path, columns_of([takes] * 6 + [waits] * 4))
    config = with_spaces(pupil(mode, "MARWIL", tmp_path, 200, 40), Box(0, 1, (3,)))
    chance, value = trained(config, lambda algorithm: chance_and_value(algorithm, start))
    assert chance > 0.55
    if unit == 1:  # The advantages are then 0.44 and -0.30, and their norm 0.26.
        assert (chance, value) == pytest.approx((0.92, 0.546), abs=0.06)


@EACH_MODE
def test_one_windfall_does_not_ruin_marwil(mode, tmp_path):
    """Its weight would be e to the 20th, and the other 399 steps would count for nothing."""
    steps = [([1.0], 1, 1000.0)] + [([1.0], 0, 0.0)] * 399
    write(mode, tmp_path, columns_of([[step] for step in steps]), 400)
    config = with_spaces(pupil(mode, "MARWIL", tmp_path, 15, 400))
    chance, _ = trained(config, lambda algorithm: chance_and_value(algorithm, [1.0]))
    assert chance < 0.3, "One step decides"


@EACH_MODE
def test_other_spaces(mode, tmp_path):
    """A choice as the observation, and actions whose parts are each stretched in their own way."""
    actions = Dict({"gear": Discrete(3, start=4), "valve": Box(0, 100, (1,))})
    steps = [(i, (4 + 2 * i, 30.0 + 50 * i + noise), 0.0) for i in (0, 1) for noise in (-3, 0, 3)]
    columns = columns_of([steps] * 10)
    config = with_spaces(pupil(mode, "BC", tmp_path), Discrete(2), actions)
    if mode == "new":
        from ray.rllib.connectors.env_to_module import FlattenObservations

        config.env_runners(env_to_module_connector=lambda *_: FlattenObservations())
        columns["actions"] = [
            {"gear": gear, "valve": [valve]} for gear, valve in columns["actions"]
        ]
    write(mode, tmp_path, columns)
    assert_near(trained(config, lambda it: acts(it, [0, 1])) * [9, 1, 9, 1], [36, 30, 54, 80])


@NEW_STACK
def test_a_learners_connector_may_still_do_the_converting(tmp_path):
    from ray.rllib.connectors.env_to_module import FlattenObservations

    steps = [([i, 1 - i], i, 0.0) for i in (0, 1)]
    config = pupil("new", "BC", write("new", tmp_path, columns_of([steps] * 10)), 30)
    with_spaces(config, Tuple([Discrete(2), Discrete(3)]))
    config.env_runners(env_to_module_connector=lambda *_: FlattenObservations())
    config.learners(learner_connector=lambda *_: FlattenObservations(as_learner_connector=True))
    assert trained(config, lambda it: acts(it, [(0, 1), (1, 0)])).tolist() == [0, 1]


@NEW_STACK
def test_scaled_actions_are_recognised_or_asked_about(tmp_path):
    def sent(wanted, **settings):
        write("new", tmp_path, demonstrations.demonstrated(wanted, noise=0.03))
        return trained(pupil("new", "BC", tmp_path, filtered=True).update_from_dict(settings))

    assert_near(sent((-0.4, 0.6)))  # No valve can have received a negative action.
    with raises("could have been scaled.*actions_in_input_normalized=True.*input_units"):
        sent((0.2, 0.6))
    assert_near(sent((0.2, 0.6), actions_in_input_normalized=True), (60, 80))
    assert_near(sent((0.2, 0.6), input_units="env"), (0.4, 0.4))


@NEW_STACK
def test_actions_that_fill_a_narrow_box_are_the_environments(tmp_path):
    write("new", tmp_path, columns_of([[([1.0], [action], 0.0) for action in (0.01, 0.5, 0.99)]]))
    with running(with_spaces(pupil("new", "BC", tmp_path), actions=Box(0, 1, (1,)))) as algorithm:
        actions = algorithm.offline_data.sample(3)["default_policy"]["actions"]
    np.testing.assert_allclose(sorted(actions.ravel()), [-0.98, 0, 0.98], atol=1e-6)


@NEW_STACK
def test_bad_input_is_named(tmp_path):
    columns = demonstrations.demonstrated()
    config = pupil("new", "MARWIL", tmp_path)
    with raises("no .parquet file at"):
        config.build_algo()
    (tmp_path / "steps.parquet").write_text("PAR1")
    with raises("not a whole Parquet file"):
        config.build_algo()
    for change, message in [
        ({"rewards": None}, "no column 'rewards'.*input_read_schema"),
        ({"obs": [[1.0, 2.0]] * 200}, "observations.*do not fit Box"),
        ({"actions": ["left"] * 200}, "actions.*do not fit Box"),
        ({"recording_format": [3] * 200}, "format 3.*newer release"),
        ({name: [] for name in columns}, "holds no steps"),
    ]:
        write("new", tmp_path, {k: v for k, v in (columns | change).items() if v is not None})
        with raises(message):
            config.build_algo()
    with raises("`input_units` is 'raw'. Set it to one of"):
        config.update_from_dict({"input_units": "raw"}).build_algo()


@NEW_STACK
def test_shuffled_rows_keep_their_next_observation(tmp_path):
    rows = {"obs": [[1.0], [2.0], [5.0]], "new_obs": [[2.0], [3.0], [6.0]], "actions": [[50.0]] * 3}
    write("new", tmp_path, rows | {"rewards": [0.0] * 3, "terminateds": [False] * 3})
    with running(pupil("new", "IQL", tmp_path)) as algorithm:
        batch = algorithm.offline_data.sample(3)["default_policy"]
    assert sorted(batch["obs"].ravel()) == [1, 2, 5]
    np.testing.assert_array_equal(batch["new_obs"], batch["obs"] + 1)


@NEW_STACK
def test_the_seed_decides_and_several_updates_make_one_step(tmp_path):
    def weights(updates_in_a_step):
        config = pupil("new", "MARWIL", tmp_path, 6)
        config.offline_data(dataset_num_iters_per_learner=updates_in_a_step)
        return trained(config, lambda algorithm: tree.flatten(algorithm.get_weights()))

    write("new", tmp_path, demonstrations.demonstrated())
    np.testing.assert_equal(weights(1), weights(3))


@NEW_STACK
def test_iql_takes_the_temperature_of_its_paper(tmp_path):
    pupil("new", "IQL", tmp_path).training(beta=10.0).validate()
    with raises("`beta` must be within"):
        pupil("new", "MARWIL", tmp_path).training(beta=10.0).validate()


@slow
@NEW_STACK
@pytest.mark.parametrize("way", ["learners", "dataset", "stream"])
def test_with_a_cluster(way, tmp_path):
    import torch

    columns = demonstrations.demonstrated()
    columns["obs"] = (np.array(columns["obs"]) - 10).tolist()
    config = pupil("new", "BC", write("new", tmp_path, columns))
    config.offline_data(dataset_num_iters_per_learner=150)
    if way == "learners":
        config.learners(num_learners=2)
    elif way == "dataset":
        config.offline_data(input_read_method_kwargs={"override_num_blocks": 2})
    else:
        write("new", tmp_path, {name: values * 50 for name, values in columns.items()})
        config.offline_data(materialize_mapped_data=False, map_batches_kwargs={"concurrency": 1})
    with built(config) as algorithm:
        algorithm.train()
        output = algorithm.get_module().forward_inference({"obs": torch.tensor([[-1.0], [1.0]])})
    assert_near(50 + 50 * output["action_dist_inputs"][:, 0].detach().numpy())


@slow
@NEW_STACK
def test_a_streaming_run_ends_without_tracebacks(tmp_path):
    write("new", tmp_path, demonstrations.demonstrated())
    printed = run_python(f"""
        from demonstrations import pupil
        from training import start_ray

        start_ray()
        config = pupil("new", "BC", {str(tmp_path)!r}, updates=1)
        config.offline_data(materialize_mapped_data=False, map_batches_kwargs={{"concurrency": 1}})
        algorithm = config.build_algo()
        algorithm.train()
        algorithm.stop()
    """)
    assert "Traceback" not in printed, printed[-3000:]


@pytest.mark.parametrize("mode", [pytest.param(USUAL, marks=[slow] * (USUAL != "new"))])
def test_the_walk_of_the_manual(mode, tmp_path):
    page = (ROOT / "docs/recordings.md").read_text()
    other = "TensorFlow" if mode == "new" else "PyTorch"
    blocks = re.findall(r"(?s)```python\n(.*?)```", page.partition("\n## What")[0])
    code = "".join(block for block in blocks if not block.startswith(f"# {other}"))
    printed = run_python(f"import os; os.chdir({str(tmp_path)!r})\n{code}", OMP_NUM_THREADS="1")
    shown, cloned, improved = map(float, re.findall(r"(?m)^The \w+ \w* ?earns (\S+)$", printed))
    print(shown, cloned, improved)
    assert cloned > 0.8 * shown and improved > 1.5 * cloned, printed
    assert "Traceback" not in printed and "Exception ignored" not in printed
