"""Tells RLlib's own classes from a user's, which may do more and must keep their code."""

from __future__ import annotations

import re
import types
from typing import Any


def is_rllibs(thing: Any) -> bool:
    """For a class or a function. Ray's examples count as a user's code."""
    module = getattr(thing, "__module__", None) or ""
    return module.startswith("ray.rllib.") and not module.startswith("ray.rllib.examples.")


def surely_rllibs(algorithm_class: type | None) -> bool:
    """A config goes on naming RLlib's class when it is given to a subclass."""
    if algorithm_class is None or not is_rllibs(algorithm_class):
        return False
    # Ray derives a class of its own for each actor.
    derived = (c for c in algorithm_class.__subclasses__() if not hasattr(c, "__ray_actor_class__"))
    return all(map(surely_rllibs, derived))


def policy_name(policy_class: type) -> str | None:
    """The name of the registered policy that this is, or is the eager or traced form of.

    A subclass, and a class from `with_updates()`, can have that name and other code.
    """
    from ray.rllib.algorithms import registry

    name = re.sub("(_eager)?(_traced)?$", "", policy_class.__name__)
    suffix = policy_class.__name__.removeprefix(name)
    registered = registry.get_policy_class(name)
    if registered is None or registered is policy_class:
        return name if registered else None
    if "_eager" in suffix and hasattr(registered, "as_eager"):
        registered = registered.as_eager()
    if "_traced" in suffix and hasattr(registered, "with_tracing"):
        registered = registered.with_tracing()
    ours, theirs = _makings(registered), _makings(policy_class)
    # A copy from an older checkpoint has the methods of its day, which used other arguments.
    same = all(ours[key] == theirs[key] for key in ours.keys() & theirs.keys())
    return name if same else None


def _makings(policy_class: type) -> dict[Any, Any]:
    """Its bases, and the arguments of the function that built it."""
    found: dict[Any, Any] = {"bases": _described(policy_class.__mro__)}
    for depth, base in enumerate(policy_class.__mro__):
        for method in vars(base).values():
            if isinstance(method, types.FunctionType):
                cells = zip(method.__code__.co_freevars, method.__closure__ or (), strict=True)
                found.update({(depth, name): _described(c.cell_contents) for name, c in cells})
                found[depth, method.__name__, "from"] = method.__module__
    return found


def _described(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return list(map(_described, value))
    if callable(value):
        return getattr(value, "__module__", None), getattr(value, "__qualname__", None)
    return value if isinstance(value, str | int | None) else type(value).__name__
