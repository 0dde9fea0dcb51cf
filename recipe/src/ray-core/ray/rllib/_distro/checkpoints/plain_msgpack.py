"""Keeps Ray's own messages apart from msgpack-numpy, which RLlib patches into msgpack."""

from __future__ import annotations

import types
from typing import Any

from ray import _raylet


def keep_for_ray(msgpack: Any) -> None:
    """Call it before the patch. Ray would then send arrays as dicts that no worker can read."""
    if _raylet.msgpack is not msgpack:
        return
    packer = msgpack.Packer

    def dumps(value: Any, **options: Any) -> Any:
        return packer(**options).pack(value)

    _raylet.msgpack = types.SimpleNamespace(**vars(msgpack) | {"dumps": dumps})
