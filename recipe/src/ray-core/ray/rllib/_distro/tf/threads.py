"""Applies the thread limits of `tf_session_args` under tf2, which has no session."""

from __future__ import annotations

import logging
import os
from typing import Any

from ray.rllib.utils.framework import try_import_tf
from ray.util.debug import log_once

_, tf, _ = try_import_tf()
logger = logging.getLogger(__name__)

# Each limit, and the variable through which TensorFlow itself takes it.
_LIMITS = {
    "intra_op_parallelism_threads": "TF_NUM_INTRAOP_THREADS",
    "inter_op_parallelism_threads": "TF_NUM_INTEROP_THREADS",
}


def limit(session_args: dict[str, Any], worker_index: int) -> None:
    """Sizes this process's thread pools. TensorFlow fixes them when it first computes."""
    from ray.rllib.algorithms.algorithm_config import AlgorithmConfig

    plain = AlgorithmConfig()
    defaults = plain.tf_session_args if worker_index else plain.local_tf_session_args
    for name, variable in _LIMITS.items():
        threads = session_args.get(name)
        if not threads:
            continue
        chosen = threads != defaults[name]
        if not chosen:
            # A default yields to a limit that the user gave TensorFlow directly.
            if getattr(tf.config.threading, f"get_{name}")() or variable in os.environ:
                continue
            threads = min(threads, os.cpu_count() or threads)
        try:
            getattr(tf.config.threading, f"set_{name}")(threads)
        except RuntimeError:
            if chosen and log_once(name):
                logger.warning(
                    f"{name}={threads} has no effect, because TensorFlow has already run in "
                    f"this process. Set {variable}={threads} before Python starts."
                )
