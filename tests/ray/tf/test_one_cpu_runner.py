"""A TensorFlow env runner computes on no more threads than it has CPUs."""

import os

import pytest
from small_runs import on_runners, small_ppo
from training import built

pytestmark = pytest.mark.environments("tf")


@pytest.mark.slow
def test_each_operation_runs_on_one_thread():
    def threads(_):
        import tensorflow as tf

        chosen = tf.config.threading.get_intra_op_parallelism_threads()
        return chosen or int(os.environ["TF_NUM_INTRAOP_THREADS"])

    with built(small_ppo(1)) as algorithm:
        assert on_runners(algorithm, threads) == [1]
