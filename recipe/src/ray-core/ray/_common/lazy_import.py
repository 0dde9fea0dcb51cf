"""Stand-ins that import a module when it is first used."""

from __future__ import annotations

import importlib
import importlib.util
import sys
from collections.abc import Callable, Collection
from typing import Any


class LazyModule:
    def __init__(self, name: str) -> None:
        # A missing package still fails at the import statement that this replaces.
        package = name.partition(".")[0]
        if package not in sys.modules and importlib.util.find_spec(package) is None:
            raise ModuleNotFoundError(f"No module named {package!r}", name=package)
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

    The `adopted` ones then name this module as their own.
    """
    module = namespace["__name__"]

    def __getattr__(name: str) -> Any:
        if name not in sources:
            raise AttributeError(f"module {module!r} has no attribute {name!r}")
        value = getattr(importlib.import_module(sources[name]), name)
        if name in adopted:
            value.__module__ = module
        return value

    namespace["__getattr__"] = __getattr__
    namespace["__dir__"] = lambda: sorted({*namespace, *sources})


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
