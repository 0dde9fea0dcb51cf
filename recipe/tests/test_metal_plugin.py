"""TensorFlow loads the plug-in, and computes on the GPU where that works."""

import ctypes

import pytest
import tensorflow as tf


def test_the_plugin_is_loaded():
    loader = ctypes.CDLL(None)
    loader._dyld_get_image_name.restype = ctypes.c_char_p
    images = [loader._dyld_get_image_name(i) for i in range(loader._dyld_image_count())]
    assert any(image.endswith(b"libmetal_plugin.dylib") for image in images)


@pytest.mark.usefixtures("working_metal")
def test_gradient_descent_on_the_gpu():
    with tf.device("/GPU:0"):
        weights = tf.Variable([0.0, 0.0])
        for _ in range(20):
            with tf.GradientTape() as tape:
                loss = tf.reduce_sum((weights - [1.0, -2.0]) ** 2)
            weights.assign_sub(0.25 * tape.gradient(loss, weights))
    assert "GPU" in loss.device
    assert weights.numpy() == pytest.approx([1.0, -2.0], abs=1e-4)
