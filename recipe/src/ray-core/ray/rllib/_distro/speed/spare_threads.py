"""Keeps threads that have no work from using the CPU. Neither change alters a result."""

from __future__ import annotations

import ctypes
import functools
import os
import sys
from typing import Any

# Long enough to bridge the gaps within one update.
SPIN_MILLISECONDS = 1


def let_openmp_sleep() -> None:
    """For the calling thread's helpers, which by default spin for 200 ms after each operation.

    A learner has one for each core, and they would spin just when the env runners need those.
    """
    if set_block_time := _block_time_setter():
        set_block_time(SPIN_MILLISECONDS)


@functools.cache
def _block_time_setter() -> Any:
    if os.environ.keys() & {"KMP_BLOCKTIME", "KMP_LIBRARY", "OMP_WAIT_POLICY"}:
        return None
    # LLVM's OpenMP has this function. GCC's, which spins only briefly, does not.
    return getattr(ctypes.CDLL(sys.modules["torch._C"].__file__), "kmp_set_blocktime", None)


def fit_tensorflow_to_one_cpu() -> None:
    """Ray tells OpenMP how many CPUs a worker has, and TensorFlow does not look there."""
    if os.environ.get("OMP_NUM_THREADS") == "1":
        # The other pool stays: with one thread, a tf.function inside a py_function deadlocks.
        os.environ.setdefault("TF_NUM_INTRAOP_THREADS", "1")
