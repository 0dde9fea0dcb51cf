"""Run in an environment with ray-rllib-tf, never activated."""

import importlib.util
import tempfile
import threading

import numpy as np
import pytest
from ray import tune
from ray.rllib.algorithms.appo import APPOConfig
from ray.rllib.algorithms.cql import CQLConfig
from ray.rllib.algorithms.dqn import DQNConfig
from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.algorithms.sac import SACConfig
from ray.rllib.models.tf.tf_action_dist import SquashedGaussian
from scenarios.default_configs import OLD_STACK, algorithm_table, config_for, weights_move
from scenarios.processes import other_framework_is_never_imported, run_python
from training import built, raises, start_ray, train_until

pytestmark = pytest.mark.environments("tf")

OBSERVATIONS = np.linspace(-0.2, 0.2, 64, dtype=np.float32).reshape(16, 4)


def small_ppo():
    config = PPOConfig().environment("CartPole-v1").env_runners(num_env_runners=0)
    return config.training(train_batch_size=128, minibatch_size=64, num_epochs=2)


def spelled_out(config):
    """As stock Ray needs it, so that stock Ray gets as far as the fault in question."""
    return config.framework("tf2").api_stack(**OLD_STACK)


def test_default_config():
    output = run_python("""
        from ray.rllib.algorithms.ppo import PPOConfig
        from training import built

        config = PPOConfig().environment("CartPole-v1")
        with built(config.training(train_batch_size=256, num_epochs=2)) as algorithm:
            assert algorithm.train()["num_env_steps_trained"] == 256
            print(algorithm.env_runner_group.foreach_policy(lambda p, _: type(p).__name__))
    """)
    assert str(["PPOTF2Policy_traced"] * 3) in output
    for false_alarm in ("KL divergence", "deprecated", "loop optimization", "absl::"):
        assert false_alarm not in output


@pytest.mark.slow
def test_ppo_learns():
    with built(PPOConfig().environment("CartPole-v1")) as algorithm:
        train_until(algorithm, 150, iterations=15)


def test_algorithms_that_the_table_denies_are_refused():
    for name, supported in algorithm_table("ray-rllib-tf").items():
        if not supported:
            with raises(f"{name} needs PyTorch.*ray-rllib-torch"):
                config_for(name).validate()


@pytest.mark.slow
def test_dqn_learns():
    config = DQNConfig().environment("CartPole-v1").env_runners(rollout_fragment_length=4)
    with built(config) as algorithm:
        train_until(algorithm, 50, iterations=40)


@pytest.mark.slow
def test_appo_learns():
    config = APPOConfig().environment("CartPole-v1").reporting(min_time_s_per_iteration=2)
    with built(config) as algorithm:
        train_until(algorithm, 50, iterations=100)


def test_sac_and_cql_need_no_probability():
    if importlib.util.find_spec("tensorflow_probability"):
        pytest.skip("tensorflow-probability is installed")
    config = spelled_out(SACConfig()).framework(eager_tracing=False).environment("Pendulum-v1")
    config.replay_buffer_config = {"type": "MultiAgentReplayBuffer", "capacity": 1000}
    config.reporting(min_time_s_per_iteration=0, min_sample_timesteps_per_iteration=2)
    weights_move(config.training(num_steps_sampled_before_learning_starts=0, train_batch_size=8))

    # The density of tanh(x) at x = 0.5, where x has mean 0 and deviation 1.
    density = np.exp(-0.125) / np.sqrt(2 * np.pi) / (1 - np.tanh(0.5) ** 2)
    found = SquashedGaussian(np.zeros((1, 2), np.float32), None).logp(np.tanh(np.float32([[0.5]])))
    assert np.exp(found[0]) == pytest.approx(density, rel=1e-4)
    cql = spelled_out(CQLConfig()).environment("Pendulum-v1")
    cql.replay_buffer_config = config.replay_buffer_config
    cql.validate()


def test_local_sampling_trains_in_one_thread():
    config = spelled_out(APPOConfig()).environment("CartPole-v1")
    config.env_runners(num_env_runners=0).reporting(min_time_s_per_iteration=1)
    with built(config) as algorithm:
        policy, threads = algorithm.get_policy(), set()
        learn = policy.learn_on_batch

        def record(batch):
            threads.add(threading.current_thread().name)
            return learn(batch)

        policy.learn_on_batch = record
        while not threads:
            algorithm.train()
    assert threads == {"MainThread"}, f"trained in {threads}"


@pytest.mark.slow
def test_custom_keras_model_with_tensorflow_imported_first():
    run_python("""
        import tensorflow as tf
        Dense = tf.keras.layers.Dense
        from scenarios.default_configs import weights_move
        from ray.rllib.algorithms.ppo import PPOConfig
        from ray.rllib.models.tf.tf_modelv2 import TFModelV2

        class Custom(TFModelV2):
            def __init__(self, observations, actions, outputs, config, name):
                super().__init__(observations, actions, outputs, config, name)
                inputs = tf.keras.Input(observations.shape)
                hidden = Dense(16, "tanh")(inputs)
                self.net = tf.keras.Model(inputs, [Dense(outputs)(hidden), Dense(1)(hidden)])

            def forward(self, input_dict, state, seq_lens):
                logits, self.value = self.net(input_dict["obs"])
                return logits, state

            def value_function(self):
                return tf.reshape(self.value, [-1])

        config = PPOConfig().environment("CartPole-v1").env_runners(num_env_runners=1)
        weights_move(config.training(model={"custom_model": Custom}, train_batch_size=256))
    """)


@pytest.mark.slow
def test_tuner():
    start_ray()
    stop = tune.RunConfig(stop={"training_iteration": 1}, verbose=0)
    space = {"env": "CartPole-v1", "num_env_runners": 0, "train_batch_size": 256}
    (result,) = tune.Tuner("PPO", param_space=space, run_config=stop).fit()
    assert result.metrics["num_env_steps_trained"] == 256, result.error


def test_checkpoint_restores_in_a_new_process():
    with tempfile.TemporaryDirectory() as folder:
        with built(spelled_out(small_ppo())) as algorithm:
            algorithm.train()
            algorithm.save(folder)
            saved = algorithm.get_policy().get_state()["_optimizer_variables"]
            assert saved and not any(hasattr(v, "assign") for v in saved), "It saves live variables"
            actions, _, extra = algorithm.get_policy().compute_actions(OBSERVATIONS, explore=False)
        run_python(f"""
            import numpy as np
            from ray.rllib.algorithms.algorithm import Algorithm

            algorithm = Algorithm.from_checkpoint({folder!r})
            actions, _, extra = algorithm.get_policy().compute_actions(
                np.float32({OBSERVATIONS.tolist()}), explore=False
            )
            assert actions.tolist() == {actions.tolist()}
            assert np.allclose(extra["vf_preds"], {extra["vf_preds"].tolist()}, atol=1e-5)
            algorithm.train()
        """)


def test_eager_mode_stays_on_and_keras_2_is_the_default():
    import tensorflow as tf

    assert tf.executing_eagerly()
    assert tf.keras.Model.__module__.startswith("tf_keras")
    run_python(
        "import os; assert os.environ['TF_USE_LEGACY_KERAS'] == '0'",
        TF_USE_LEGACY_KERAS="0",
    )


def test_nothing_is_ignored_in_silence():
    new_stack = dict.fromkeys(OLD_STACK, True)
    for config, advice in (
        (PPOConfig().api_stack(**new_stack), "new API stack.*ray-rllib-torch"),
        (PPOConfig().framework("torch"), "Install ray-rllib-torch"),
        (PPOConfig().learners(num_gpus_per_learner=1), r"resources\(num_gpus="),
        (PPOConfig().learners(num_learners=2), r"resources\(num_gpus="),
        (CQLConfig().training(lagrangian=True), "lagrangian.*ray-rllib-torch"),
        (
            APPOConfig().learners(num_aggregator_actors_per_learner=1),
            "num_aggregator_actors_per_learner.*ray-rllib-torch",
        ),
    ):
        with raises(advice):
            config.environment("CartPole-v1").validate()


def test_other_framework_stays_out():
    other_framework_is_never_imported("torch", default="tf2")
