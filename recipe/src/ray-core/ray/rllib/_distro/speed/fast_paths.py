"""Decides whether a fast path applies. Where it does not, RLlib's general code runs.

A fast path names the things whose code it would skip, and asks at every call: a program may
add a hook, swap a layer or patch a class at any time.
"""

from __future__ import annotations

import abc
import functools
import operator
import posix
import types
from collections.abc import Callable, Sequence
from typing import Any, get_origin

from ray.rllib._distro import own_code
from ray.rllib.utils.framework import try_import_torch

torch, _ = try_import_torch()

SWITCH = "RLLIB_SHORTCUTS"
_SWITCH_AS_BYTES = SWITCH.encode()
# Not torch.ao, whose layers are quantised, or torch.nn.utils, whose are parametrized.
_PYTORCHS = ("torch.nn.modules.", "torch.distributions.", "torch.optim.")
_BASES_OF_ALL = {object, abc.ABC}
_LIBRARIES = {"ray", "torch", "abc", "contextlib", "typing", "typing_extensions", "warnings"}
_extras_of_a_layer = operator.itemgetter(
    "_forward_hooks",
    "_forward_pre_hooks",
    "_backward_hooks",
    "_backward_pre_hooks",
    "_state_dict_hooks",
    "_state_dict_pre_hooks",
    "_load_state_dict_pre_hooks",
    "_load_state_dict_post_hooks",
    "_non_persistent_buffers_set",
)
_hooks_on_all_layers = operator.attrgetter(
    "_global_forward_hooks",
    "_global_forward_pre_hooks",
    "_global_backward_hooks",
    "_global_backward_pre_hooks",
)


def enabled() -> bool:
    # The dictionary behind `os.environ`, whose own `get` costs more than some fast paths save.
    value = posix.environ.get(_SWITCH_AS_BYTES)
    if not value or value == b"1":
        return True
    if value != b"0":
        raise ValueError(
            f"{SWITCH} is {value.decode(errors='replace')!r}. Set it to 0 for RLlib's general "
            "code everywhere, or to 1, the default, for the faster code."
        )
    return False


def applies(
    objects: Sequence[Any] = (),
    classes: Sequence[type] = (),
    networks: Sequence[Any] = (),
    tensors: Sequence[Any] = (),
) -> bool:
    """Whether the switch is on, and all these are just as RLlib and PyTorch make them.

    An object counts with its class, and a network with every layer and tensor inside it.
    """
    if (networks or tensors) and torch.compiler.is_compiling():
        return False
    if not enabled():
        return False
    if networks:
        inside = _layers_and_tensors(networks)
        if inside is None:
            return False
        objects, tensors = [*objects, *inside[0]], [*tensors, *inside[1]]
    if tensors and not _are_plain(tensors):
        return False
    if not (objects or classes):
        return True
    methods = _classes(*classes, *map(type, objects)).stock_methods()
    return methods is not None and all(map(methods.isdisjoint, map(vars, objects)))


def _layers_and_tensors(networks: Sequence[Any]) -> tuple[list[Any], list[Any]] | None:
    """None if a layer is a user's, has a hook or is shared."""
    if any(_hooks_on_all_layers(torch.nn.modules.module)):
        return None
    layers, tensors, seen = list(networks), [], set()
    for layer in layers:
        if not _is_stock_layer(type(layer)) or layer in seen:
            return None
        seen.add(layer)
        own = vars(layer)
        if any(_extras_of_a_layer(own)):
            return None
        if own["_modules"]:
            layers += own["_modules"].values()
        if own["_parameters"]:
            tensors += own["_parameters"].values()
        if own["_buffers"]:
            tensors += own["_buffers"].values()
    return layers, [it for it in tensors if it is not None]


def _are_plain(tensors: Sequence[Any]) -> bool:
    """Dense, of 32-bit floats and each there once, with nothing that changes their arithmetic."""
    kinds, float32, dense = (torch.Tensor, torch.nn.Parameter), torch.float32, torch.strided
    for it in tensors:
        if type(it) not in kinds or it.dtype is not float32 or it.layout is not dense:
            return False
    return len(set(map(id, tensors))) == len(tensors) and not (
        torch._C._is_any_autocast_enabled()
        or torch._C._is_tracing()
        or torch.overrides.has_torch_function(tensors)
    )


class _Classes:
    """Some classes with their bases, inspected again whenever one of them has changed."""

    def __init__(self, *kinds: type) -> None:
        bases = {base for kind in kinds for base in kind.__mro__}
        self._kinds = list(bases - _BASES_OF_ALL)
        self._now = list(map(vars, self._kinds))
        self._inspected: tuple[Any, frozenset[str] | None] = None, None

    def stock_methods(self) -> frozenset[str] | None:
        """The names that an instance must not override, or None if any code is a user's."""
        then, methods = self._inspected
        try:
            if self._now == then:
                return methods
        except (ValueError, RuntimeError):  # A class has got a new array or tensor.
            pass
        then, methods = list(map(dict, self._now)), None
        code = [
            (kind, name, value)
            for kind, members in zip(self._kinds, then, strict=True)
            for name, value in members.items()
            if hasattr(value, "__get__") or callable(value)
        ]
        if all(map(_is_stock, self._kinds)) and all(_belongs(it, kind) for kind, _, it in code):
            names = [name for _, name, value in code if not hasattr(value, "__set__")]
            methods = frozenset([*names, "_compiled_call_impl"])
        self._inspected = then, methods
        return methods


def _is_stock(kind: type) -> bool:
    return own_code.is_rllibs(kind) or kind.__module__.startswith(_PYTORCHS)


_is_stock_layer: Callable[[type], bool] = functools.lru_cache(maxsize=256)(
    lambda kind: _is_stock(kind) and issubclass(kind, torch.nn.Module)
)
_classes: Callable[..., _Classes] = functools.lru_cache(maxsize=64)(_Classes)


def _belongs(member: Any, kind: type) -> bool:
    """Whether a library put this method or property into this class."""
    if isinstance(member, type | types.GetSetDescriptorType | types.MemberDescriptorType):
        return True
    if get_origin(member):  # An alias of a type, which is callable but no code.
        return True
    member = member.fget if isinstance(member, property) else getattr(member, "__func__", member)
    if not isinstance(member, types.FunctionType):
        return _is_stock(type(member))
    # PyTorch wraps an optimizer's `step`, whoever has put it there.
    if hasattr(member, "__wrapped__") and not _belongs(member.__wrapped__, kind):
        return False
    # A decorator gives its wrapper one module's name and another's globals.
    homes = {member.__module__ or "", member.__globals__.get("__name__", "")}
    owner = member.__qualname__.rpartition(".")[0]
    return all(home.partition(".")[0] in _LIBRARIES for home in homes) and (
        owner in ("", kind.__name__) or "<locals>" in owner
    )
