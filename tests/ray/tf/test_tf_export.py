"""The SavedModel gives the policy's own actions."""

import numpy as np
import pytest
import tensorflow as tf
import tree
from ray.rllib._distro.learning import flat_layout
from ray.rllib.policy.sample_batch import SampleBatch
from scenarios import old_stack_driver, robots
from scenarios.case_table import Case
from scenarios.processes import run_python
from training import built

pytestmark = pytest.mark.environments("tf")


def named(prefix, value):
    return {
        "_".join(map(str, [prefix, *path])): leaf for path, leaf in tree.flatten_with_path(value)
    }


def assert_export_acts_as_the_policy(case, folder):
    config = old_stack_driver.config(case).framework(eager_tracing=False)
    with built(config) as algorithm:
        policy = algorithm.get_policy()
        algorithm.env_runner.sample()  # For the filter.
        # A new policy's outputs are all near zero.
        random = np.random.default_rng(0)
        weights = policy.get_weights()
        policy.set_weights(
            tree.map_structure(lambda w: np.float32(random.normal(0, 0.3, np.shape(w))), weights)
        )
        algorithm.export_policy_model(str(folder))
        loaded = tf.saved_model.load(str(folder))
        act, network = (loaded.signatures[name] for name in ("act", "serving_default"))

        state = policy.get_initial_state()
        for seen in robots.observations(case.observation)[:3]:
            memory = {name: leaf[None] for name, leaf in named("state_in", state).items()}
            action, state, extra = algorithm.compute_single_action(
                seen, state, explore=False, full_fetch=True
            )
            found = act(
                **{n: np.array(leaf)[None] for n, leaf in named("obs", seen).items()}, **memory
            )
            expected = named("action", action) | named("state_out", state)
            assert found.keys() == expected.keys()
            for name in expected:
                np.testing.assert_allclose(found[name][0], expected[name], rtol=1e-4, atol=1e-5)

            flat = np.float32(flat_layout.model_input(policy, seen))[None]
            found = network(observations=flat, **memory)
            scores = found["fc_out"] if "fc_out" in found else found["action_dist_inputs"]
            np.testing.assert_allclose(scores[0], extra["action_dist_inputs"], rtol=1e-4, atol=1e-5)


def test_sac_is_exported(tmp_path):
    assert_export_acts_as_the_policy(Case("SAC", "tf2", "tuple", "float64"), tmp_path)


@pytest.mark.parametrize(
    "case",
    [
        Case("DQN", "tf", "multidiscrete"),
        Case("PPO", "tf", "dict", "tuple", filter=True),
        pytest.param(Case("IMPALA", "tf2", "camera", "multidiscrete"), marks=pytest.mark.slow),
        pytest.param(Case("APPO", "tf", "scalar", "dict", lstm=True), marks=pytest.mark.slow),
        pytest.param(Case("CQL", "tf", "discrete", "float32"), marks=pytest.mark.slow),
        pytest.param(Case("BC", "tf2", "float64", "float32"), marks=pytest.mark.slow),
    ],
    ids=str,
)
def test_export_acts_as_the_policy(case, tmp_path):
    assert_export_acts_as_the_policy(case, tmp_path)


def test_an_lstm_is_exported_and_converts_to_tensorflow_lite(tmp_path):
    assert_export_acts_as_the_policy(Case("PPO", "tf2", action="float32", lstm=True), tmp_path)
    lite = tf.lite.TFLiteConverter.from_saved_model(str(tmp_path)).convert()
    ones = np.ones((1, 4), np.float32)
    inputs = {"obs": np.float32([[2, 3, 4]]), "state_in_0": ones, "state_in_1": ones}
    found = tf.lite.Interpreter(model_content=lite).get_signature_runner("act")(**inputs)
    loaded = tf.saved_model.load(str(tmp_path))
    np.testing.assert_allclose(found["action"], loaded.signatures["act"](**inputs)["action"], 1e-4)


def test_plain_ppo_keeps_its_signature_and_loads_without_ray(tmp_path):
    observations = np.float32(robots.observations("float32"))
    with built(old_stack_driver.config(Case("PPO", "tf2"))) as algorithm:
        algorithm.export_policy_model(str(tmp_path))
        logits, _ = algorithm.get_policy().model(SampleBatch(obs=observations))
    run_python(f"""
        import sys
        sys.modules["ray"] = None
        import numpy as np, tensorflow as tf

        observations, logits = np.float32({observations.tolist()}), {logits.numpy().tolist()}
        model = tf.saved_model.load({str(tmp_path)!r})
        assert np.allclose(model(observations)[0], logits, atol=1e-6)
        outputs = model.signatures["serving_default"](observations=observations)
        assert set(outputs) == {{"fc_out", "value_out"}}
        assert np.allclose(outputs["fc_out"], logits, atol=1e-6)
        actions = model.signatures["act"](obs=observations)["action"]
        assert np.array_equal(actions, np.argmax(logits, axis=1))
        keras = tf.keras.models.load_model({str(tmp_path)!r})
        assert np.allclose(keras(observations)[0], logits, atol=1e-6)
    """)
