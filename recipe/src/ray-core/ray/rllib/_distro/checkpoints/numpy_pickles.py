"""Reads a checkpoint's pickles with NumPy 1.26, even if NumPy 2 or another Python wrote them."""

from __future__ import annotations

from typing import IO, Any

import numpy as np
from ray.rllib._distro.checkpoints import other_python

_NUMPY_1 = np.__version__.startswith("1.")
_GENERATORS = {"__generator_ctor": "Generator", "__randomstate_ctor": "RandomState"}


def load(file: IO[bytes]) -> Any:
    return _Unpickler(file).load()


class _Unpickler(other_python.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        try:
            found = super().find_class(module, name)
        except ModuleNotFoundError:
            if not module.startswith("numpy._core"):
                raise
            found = super().find_class(module.replace("._core", ".core"), name)
        if not _NUMPY_1 or module != "numpy.random._pickle":
            return found

        # Every gymnasium space that was sampled holds a generator. NumPy 1 describes its
        # bit generator by name, and NumPy 2 by its class, and then by the object.
        def construct(bits: Any, *more: Any) -> Any:
            if isinstance(bits, type):
                return _BitGenerator(bits())
            if isinstance(bits, _BitGenerator):
                return getattr(np.random, _GENERATORS[name])(bits.real)
            return found(bits, *more)

        return construct


class _BitGenerator:
    def __init__(self, real: Any) -> None:
        self.real = real

    def __setstate__(self, state_and_seed: tuple[Any, Any]) -> None:
        self.real.state = state_and_seed[0]
