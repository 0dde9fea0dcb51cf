"""Keeps Ray Data's column types readable while Ray Data itself is not imported.

Importing it registers them with Arrow and pandas, and stock Ray's Tune, Train and RLlib
all import it. What is registered here imports it when such a column turns up.
"""

from __future__ import annotations

import importlib
from typing import Any

_TENSORS = "ray.data._internal.tensor_extensions.arrow"
_OBJECTS = "ray.data._internal.object_extensions.arrow"
ARROW_TYPES = {
    "ray.data.arrow_tensor": (_TENSORS, "ArrowTensorType"),
    "ray.data.arrow_tensor_v2": (_TENSORS, "ArrowTensorTypeV2"),
    "ray.data.arrow_variable_shaped_tensor": (_TENSORS, "ArrowVariableShapedTensorType"),
    "ray.data.arrow_pickled_object": (_OBJECTS, "ArrowPythonObjectType"),
}


def register_with_arrow() -> None:
    import pyarrow

    class Forwarding(pyarrow.ExtensionType):
        module: str
        real_name: str

        def __arrow_ext_serialize__(self) -> bytes:
            return b""

        @classmethod
        def __arrow_ext_deserialize__(cls, storage: Any, serialized: bytes) -> Any:
            real = getattr(importlib.import_module(cls.module), cls.real_name)
            return real.__arrow_ext_deserialize__(storage, serialized)

    for name, (module, real_name) in ARROW_TYPES.items():
        # Arrow reads a column through the class, so each name needs its own.
        forwarding = type(real_name, (Forwarding,), {"module": module, "real_name": real_name})
        try:
            pyarrow.register_extension_type(forwarding(pyarrow.null(), name))
        except pyarrow.ArrowKeyError:
            continue  # Ray Data was first.


def register_with_pandas() -> None:
    from pandas.api import extensions

    class Importing(extensions.ExtensionDtype):
        name = "ray.data"

        @classmethod
        def construct_from_string(cls, string: str) -> Any:
            if string == "python_object()":
                importlib.import_module("ray.data")
            # pandas goes on to the next registered type, and Ray Data's come later.
            raise TypeError(f"Cannot construct a type from {string!r}")

    extensions.register_extension_dtype(Importing)
