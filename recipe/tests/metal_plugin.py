"""TensorFlow loads the plug-in, and computes on the GPU where there is one."""

import ctypes

import tensorflow as tf

if tf.config.list_physical_devices("GPU"):
    with tf.device("/GPU:0"):
        product = tf.matmul(tf.ones((1, 3)), tf.ones((3, 1)))
    assert "GPU" in product.device
    assert float(product[0, 0]) == 3.0
else:
    print("Skipped the computation: this machine has no Metal device.")

# A plug-in that fails to load stops the import above; this shows that it was there.
loader = ctypes.CDLL(None)
loader._dyld_get_image_name.restype = ctypes.c_char_p
images = [loader._dyld_get_image_name(i) for i in range(loader._dyld_image_count())]
assert any(image.endswith(b"libmetal_plugin.dylib") for image in images)
