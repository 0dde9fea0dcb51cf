"""TensorFlow's false alarms are gone, and the true one is left."""

from unittest import mock

import numpy as np
import pytest
import tensorflow as tf
from ray.rllib.utils import tf_utils

pytestmark = pytest.mark.environments("tf")


def test_kl_warning_comes_only_when_it_is_true():
    policy = mock.Mock(loss_initialized=lambda: True)
    traced = tf.function(
        lambda kl: tf_utils.warn_if_infinite_kl_divergence(policy, kl), autograph=False
    )
    with mock.patch.object(tf_utils.logger, "warning") as warning:
        traced(tf.constant(0.1))
        assert not warning.called, "It warned while tracing"
        traced(tf.constant(np.inf))
    assert "KL divergence is non-finite" in warning.call_args.args[0]
