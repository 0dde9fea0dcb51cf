"""Keeps this Python from running the code that another one pickled, which would crash it.

A lambda, or a script's function or class, is pickled as bytecode. Each such function of another
Python is replaced by one that raises an error, so whatever does without it still opens.
"""

from __future__ import annotations

import contextlib
import contextvars
import pickle
import sys
import types
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ray import cloudpickle
from ray.rllib._distro.checkpoints import bytecode

THIS_PYTHON = "{}.{}".format(*sys.version_info)
_building = contextvars.ContextVar("building", default=False)


@contextlib.contextmanager
def building(from_what_is_stored: bool) -> Iterator[None]:
    """An object that is built from a stored config would meet its code later, so it is refused."""
    token = _building.set(from_what_is_stored)
    try:
        yield
    finally:
        _building.reset(token)


class Unpickler(pickle.Unpickler):
    def __init__(self, file: Any, **options: Any) -> None:
        super().__init__(file, **options)
        self._refusals: list[str] = []

    def find_class(self, module: str, name: str) -> Any:
        # Python 3.13 alone keeps its paths there.
        found = super().find_class("pathlib" if module == "pathlib._local" else module, name)
        if name == "_builtin_type":
            return lambda kind: self._code if kind == "CodeType" else found(kind)
        return found

    def load(self) -> Any:
        state = super().load()
        if self._refusals and isinstance(state, dict):
            self._do_without_code(state)
        return state

    def _code(self, *arguments: Any) -> types.CodeType:
        pythons = bytecode.pythons_of(arguments)
        if THIS_PYTHON in pythons:
            return types.CodeType(*arguments)
        file, name = arguments[10:12]
        other = " or ".join(pythons)
        self._refusals.append(
            f"This checkpoint holds code of Python {other} ({name} in {Path(file).name}), which "
            f"Python {THIS_PYTHON} cannot run. Open it with Python {other}, or build the algorithm "
            "from your own config and call its restore(), or run rllib-export with that Python."
        )
        return _raising(self._refusals[-1], free_variables=len(arguments[-2]))

    def _refusal_in(self, value: Any) -> str | None:
        pickled = cloudpickle.dumps(value)
        return next((one for one in self._refusals if one.encode() in pickled), None)

    def _do_without_code(self, state: dict[Any, Any]) -> None:
        if isinstance(state, defaultdict) and self._refusal_in(state.default_factory):
            # The episodes under way in a StateBufferConnector, which starts afresh on this error.
            raise pickle.UnpicklingError(self._refusals[0])
        for key in state.keys() & {"class", "algorithm_class"}:
            # Under Tune, or in a remote learner, it is a subclass that only an actor needs.
            state[key] = getattr(state[key], "__ray_actor_class__", state[key])
        # Without these, the restored object keeps the functions of its own config.
        for holder, key in [
            (state, "should_module_be_updated"),
            (state, "eval_policy_mapping_fn"),
            (state.get("worker"), "policy_mapping_fn"),
        ]:
            if isinstance(holder, dict) and self._refusal_in(holder.get(key)):
                del holder[key]
        worker = state.get("worker")
        if isinstance(worker, dict) and self._refusal_in(worker.get("is_policy_to_train")):
            worker["is_policy_to_train"] = None
        recipe = [
            state.get(k) for k in ("class", "ctor_args_and_kwargs", "algorithm_class", "config")
        ]
        if _building.get() and (refusal := self._refusal_in(recipe)):
            raise RuntimeError(refusal)


def _raising(message: str, free_variables: int) -> types.CodeType:
    """It takes the closure of the function that it replaces, and needs no module of ours."""
    names = "".join(f"cell{number}, " for number in range(free_variables))
    source = f"""
def outer({names}):
    def of_another_python(*_, **__):
        ({names})
        raise RuntimeError({message!r})
"""
    code = compile(source, "<checkpoint>", "exec")
    for _ in ("outer", "of_another_python"):
        code = next(one for one in code.co_consts if isinstance(one, types.CodeType))
    return code
