"""The thread limits under tf2. TensorFlow fixes them once, so each test has its own process."""

import pytest
from scenarios.processes import run_python

pytestmark = pytest.mark.environments("tf")

START = """
    import gymnasium as gym
    import tensorflow as tf
    from ray.rllib.algorithms.ppo import PPOConfig
    from ray.rllib.evaluation.rollout_worker import RolloutWorker
    from training import built

    def limits(_=None):
        import tensorflow as tf

        pools = tf.config.threading
        return pools.get_intra_op_parallelism_threads(), pools.get_inter_op_parallelism_threads()

    def threads(intra, inter):
        return {"intra_op_parallelism_threads": intra, "inter_op_parallelism_threads": inter}

    config = PPOConfig().environment("CartPole-v1").training(model={"fcnet_hiddens": [4]})
"""


def test_each_env_runner_gets_its_limits():
    output = run_python(f"""{START}
    config.framework(tf_session_args=threads(1, 3), local_tf_session_args=threads(5, 1))
    with built(config.env_runners(num_env_runners=1)) as algorithm:
        print("limits", algorithm.env_runner_group.foreach_env_runner(limits))
    """)
    assert "limits [(5, 1), (1, 3)]" in output


def test_a_default_yields_to_the_user_and_a_late_limit_is_reported():
    output = run_python(f"""{START}
    def start_env_runner(config):
        RolloutWorker(
            env_creator=lambda _: gym.make("CartPole-v1"),
            default_policy_class=config.algo_class.get_default_policy_class(config),
            config=config.copy(),
            worker_index=1,
        )

    tf.config.threading.set_intra_op_parallelism_threads(7)
    start_env_runner(config)
    print("intra", limits()[0], flush=True)
    start_env_runner(config.framework(tf_session_args=threads(3, 0)))
    """)
    before, _, after = output.partition("intra 7\n")
    assert "has no effect" not in before
    assert "Set TF_NUM_INTRAOP_THREADS=3" in after
