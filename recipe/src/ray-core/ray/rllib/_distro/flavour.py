"""Which deep learning framework this installation of RLlib is for."""

from __future__ import annotations

import os
import sys
from importlib.util import find_spec
from pathlib import Path

_NAMES = {"torch": "PyTorch", "tf": "TensorFlow"}
_MODULES = {"torch": "torch", "tf": "tensorflow"}
_FLAVOUR_OF_FRAMEWORK = {"torch": "torch", "tf": "tf", "tf2": "tf"}

# ray-rllib-torch and ray-rllib-tf each install one marker file. Unlike a variable,
# it holds in every worker, and in an environment that was never activated.
_MARKERS = Path(__file__).parents[1] / "_flavours"
# The wheel's marker. pip cannot keep the other framework out of an environment.
_FROM_PIP = (_MARKERS / "pip").exists()


def _is_installed(module: str) -> bool:
    spec = None if module in sys.modules else find_spec(module)
    # A folder with no code has no origin.
    return bool(sys.modules.get(module) or (spec and spec.origin))


def _default() -> str | None:
    marked = [name for name in _NAMES if (_MARKERS / name).exists()]
    if len(marked) == 1:
        return marked[0]
    installed = (name for name, module in _MODULES.items() if _is_installed(module))
    return next(installed, None) if _FROM_PIP else None


_DEFAULT = _default()


def selected() -> str | None:
    """Returns "torch" or "tf", or None if RLlib may use either."""
    override = os.environ.get("RLLIB_FRAMEWORK")
    if not override:
        return _DEFAULT
    if override not in (*_NAMES, "any"):
        raise ValueError(
            f"RLLIB_FRAMEWORK is {override!r}. Set it to torch, tf or any, or unset it."
        )
    return None if override == "any" else override


def keeps_out(framework: str | None, error: bool = False) -> bool:
    """Whether RLlib must not import `framework`. With `error`, raises if so."""
    wanted, flavour = _FLAVOUR_OF_FRAMEWORK.get(framework or ""), selected()
    if wanted is None or flavour in (None, wanted):
        return False
    if error:
        cause = "RLLIB_FRAMEWORK" if os.environ.get("RLLIB_FRAMEWORK") else "its package"
        raise ImportError(
            f"{_NAMES[wanted]} was asked for, but {cause} limits this RLlib to "
            f"{_NAMES[flavour]}. {way_to(wanted)}"
        )
    return True


def way_to(framework: str) -> str:
    """Advice on how to get an RLlib that uses `framework`."""
    wanted = _FLAVOUR_OF_FRAMEWORK[framework]
    if _FROM_PIP:
        return f"Install Ray's extra rllib-{wanted} with pip, and set RLLIB_FRAMEWORK={wanted}."
    return (
        f"Install ray-rllib-{wanted} in an environment of its own. "
        f"If {_NAMES[wanted]} is here already, set RLLIB_FRAMEWORK={wanted}."
    )
