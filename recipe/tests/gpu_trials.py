"""gpu_trials.py mps|metal|cuda: exits with 0 if that GPU computes as the CPU does, or says why.

A virtual Mac, such as GitHub's, reports a GPU and then fails to allocate or computes wrongly.
"""

import sys

import numpy as np

MATRIX = np.random.default_rng(0).normal(size=(64, 64)).astype(np.float32)


def on_mps():
    import torch
    from ray._private.accelerators.apple_gpu import AppleGPUAcceleratorManager

    if not torch.backends.mps.is_available():
        sys.exit("PyTorch reports no MPS device")
    if not AppleGPUAcceleratorManager.get_current_node_num_accelerators():
        sys.exit("Ray counts no GPU on this Mac")
    matrix = torch.from_numpy(MATRIX).to("mps")
    return (matrix @ matrix).cpu().numpy()


def on_cuda():
    import torch

    # This count comes from the driver, and holds even if the driver is too old for PyTorch.
    if not torch.cuda.device_count():
        sys.exit("PyTorch reports no CUDA device")
    if not torch.cuda.is_available():
        sys.exit(f"its NVIDIA driver cannot run CUDA {torch.version.cuda}, and may be too old")
    try:
        matrix = torch.from_numpy(MATRIX).cuda()
        return (matrix @ matrix).cpu().numpy()
    except RuntimeError as error:
        sys.exit(str(error).partition("\n")[0])


def on_metal():
    import tensorflow as tf

    if not tf.config.list_physical_devices("GPU"):
        sys.exit("TensorFlow reports no Metal device")
    tf.config.set_soft_device_placement(False)
    with tf.device("/GPU:0"):
        return tf.matmul(MATRIX, MATRIX).numpy()


def complaint(gpu):
    product = {"mps": on_mps, "metal": on_metal, "cuda": on_cuda}[gpu]()
    if not np.allclose(product, MATRIX @ MATRIX, atol=1e-2):
        return "its matrix product differs from the CPU's"
    return None


if __name__ == "__main__":
    sys.exit(complaint(sys.argv[1]))
