"""Placeholders that import a module when it is first used."""

from __future__ import annotations

import functools
import importlib
import importlib.util
import sys
from collections.abc import Callable, Collection
from typing import Any

from ray._distro import lazy_data_types


def _defer(module: str) -> None:
    """Does what others rely on an import of `module` to do, short of importing it."""
    # A missing package still fails at the import statement that this replaces.
    package = module.partition(".")[0]
    if package not in sys.modules and importlib.util.find_spec(package) is None:
        raise ModuleNotFoundError(f"No module named {package!r}", name=package)
    if f"{module}.".startswith("ray.data."):
        _keep_side_effects()


@functools.cache
def _keep_side_effects() -> None:
    when_imported("pyarrow", lazy_data_types.register_with_arrow)
    when_imported("pyarrow", _offer_file_systems)
    when_imported("pandas", lazy_data_types.register_with_pandas)


def _offer_file_systems() -> None:
    """Beside stock Ray, `pyarrow.fs` works without an import of its own."""
    namespace = vars(sys.modules["pyarrow"])
    others = namespace.get("__getattr__")

    def __getattr__(name: str) -> Any:
        if name == "fs":
            return importlib.import_module("pyarrow.fs")
        if others:
            return others(name)
        raise AttributeError(f"module 'pyarrow' has no attribute {name!r}")

    namespace["__getattr__"] = __getattr__


class LazyModule:
    def __init__(self, name: str) -> None:
        _defer(name)
        self.__dict__["__name__"] = name

    def __getattr__(self, attribute: str) -> Any:
        module = importlib.import_module(self.__name__)
        # One stand-in serves both `import pyarrow` and `import pyarrow.fs`.
        if self.__name__ == "pyarrow" and attribute == "fs":
            return importlib.import_module("pyarrow.fs")
        return getattr(module, attribute)

    def __setattr__(self, attribute: str, value: Any) -> None:
        setattr(importlib.import_module(self.__name__), attribute, value)

    def __delattr__(self, attribute: str) -> None:
        delattr(importlib.import_module(self.__name__), attribute)

    def __dir__(self) -> list[str]:
        return dir(importlib.import_module(self.__name__))

    def __reduce__(self) -> tuple[Any, ...]:
        return importlib.import_module, (self.__name__,)


def lazy_names(
    namespace: dict[str, Any], sources: dict[str, str], adopted: Collection[str] = ()
) -> None:
    """Gives a module names that it takes from `sources[name]` when asked for them.

    The module's own code asks through `_deferred(name)`, which sees later assignments
    and mocks as a plain global would. The `adopted` names claim the module as theirs.
    """
    if "_deferred" not in namespace:
        namespace["_deferred"] = _DeferredNames(namespace)
    for name, source in sources.items():
        _defer(source)
        namespace.pop(name, None)
    namespace["_deferred"].sources.update(sources)
    namespace["_deferred"].adopted.update(adopted)


class _DeferredNames:
    def __init__(self, namespace: dict[str, Any]) -> None:
        self._namespace = namespace
        self.sources: dict[str, str] = {}
        self.adopted: set[str] = set()
        namespace.update(__getattr__=self, __dir__=self._names)

    def _names(self) -> list[str]:
        return sorted({*self._namespace, *self.sources})

    def __call__(self, name: str) -> Any:
        module = self._namespace["__name__"]
        if name in self._namespace:
            return self._namespace[name]
        if name == "__all__":  # `import *` would miss the deferred names.
            return [name for name in self._names() if not name.startswith("_")]
        if name not in self.sources:
            raise AttributeError(f"module {module!r} has no attribute {name!r}")
        source = self.sources[name]
        value = getattr(__import__(source, fromlist=[name]), name)
        if name in self.adopted:
            value.__module__ = module
        return value

    def __reduce__(self) -> tuple[Any, ...]:
        return _deferred_names_of, (self._namespace["__name__"],)


def _deferred_names_of(module: str) -> Any:
    return importlib.import_module(module)._deferred


def when_imported(name: str, callback: Callable[[], None]) -> None:
    """Calls `callback` once the top-level module `name` has been imported."""
    if name in sys.modules:
        callback()
    else:
        sys.meta_path.insert(0, _ImportWatcher(name, callback))


class _ImportWatcher:
    def __init__(self, name: str, callback: Callable[[], None]) -> None:
        self._name, self._callback = name, callback

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        if name != self._name:
            return None
        later = sys.meta_path[sys.meta_path.index(self) + 1 :]
        specs = (f.find_spec(name, path, target) for f in later if hasattr(f, "find_spec"))
        spec: Any = next(filter(None, specs), None)
        if spec is not None and spec.loader is not None:
            execute = spec.loader.exec_module

            def execute_and_call(module: Any) -> None:
                execute(module)
                if module.__name__ == name:
                    self._callback()

            spec.loader.exec_module = execute_and_call
        return spec
