"""Finds the lines of a user's model that a trace would freeze.

A trace follows one way through an `if`, and takes a number that has left PyTorch for a
constant. Comparing actions would miss a branch that only a rare observation takes.
"""

from __future__ import annotations

import inspect
import linecache
from collections.abc import Callable, Sequence
from typing import Any

import torch
import tree

from .errors import ExportError

LEAVING = {"__array__", "__bool__", "__float__", "__index__", "__int__", "item", "numpy", "tolist"}


class RefuseUntraceable(torch.overrides.TorchFunctionMode):
    def __init__(self, inputs: Sequence[Any]) -> None:
        super().__init__()
        # Holds the tensors too, so that no id is used twice.
        self._derived = {id(tensor): tensor for tensor in inputs}

    def __torch_function__(
        self, function: Callable[..., Any], _: Any, arguments: Any = (), keywords: Any = None
    ) -> Any:
        result = function(*arguments, **(keywords or {}))
        if any(id(leaf) in self._derived for leaf in tree.flatten([arguments, keywords])):
            if function.__name__ in LEAVING:
                _refuse_a_users_line()
            self._derived |= {id(t): t for t in tree.flatten(result) if torch.is_tensor(t)}
        return result


def _refuse_a_users_line() -> None:
    for caller in inspect.stack(context=0):
        module = caller.frame.f_globals.get("__name__", "")
        if module.startswith(("ray.", "torch.distributions")):
            return  # Their checks change no action.
        if module.partition(".")[0] not in (__package__, "torch", "numpy"):
            line = linecache.getline(caller.filename, caller.lineno).strip()
            if line.startswith("assert "):
                return
            raise ExportError(
                f"The model cannot be traced: line {caller.lineno} of {caller.filename} takes a "
                f"number out of PyTorch, or branches on one ({line or caller.function}). Compute "
                "with tensors there, for example with torch.where."
            )
