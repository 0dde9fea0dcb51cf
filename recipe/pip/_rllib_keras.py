"""Gives TensorFlow Keras 2, but only where RLlib may use it: the wheel serves both flavours.

Every Python of the environment imports this file as it starts, when sys.path may still be
incomplete. So the decision waits until something looks for TensorFlow.
"""

import os
import sys


def _is_installed(module: str) -> bool:
    from importlib.util import find_spec

    spec = None if module in sys.modules else find_spec(module)
    return bool(sys.modules.get(module) or (spec and spec.origin))


class BeforeTensorFlow:
    """An import finder that finds nothing."""

    def find_spec(self, name: str, path: object = None, target: object = None) -> None:
        if name == "tensorflow" and _is_installed("tf_keras"):
            chosen = os.environ.get("RLLIB_FRAMEWORK")
            if chosen in ("tf", "any") or not (chosen or _is_installed("torch")):
                os.environ.setdefault("TF_USE_LEGACY_KERAS", "1")


sys.meta_path.insert(0, BeforeTensorFlow())
