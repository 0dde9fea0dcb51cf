"""Pickles that hold another Python's bytecode.

To write tests/data/checkpoints/python-VERSION/, run this file with that Python, and with the
folder ray/ of any Ray as its argument. It needs no package.
"""

import contextlib
import io
import pickle
import sys
import types
from pathlib import Path
from unittest import mock

SCRIPT = """
from collections import defaultdict

def scaled_by(factor):
    return lambda value: abs(value) * factor

class Counter:
    def __init__(self):
        self.count = 3

    def next(self):
        return self.count + 1

functions = {
    "call": lambda *_: dict(),
    "constant": lambda *_: "p0",
    "comparison": lambda value: value < 3,
    "subscript": lambda values: values[0],
    "unpacking": lambda values: (*values,),
    "closure": scaled_by(2),
    "method": Counter().next,
}
saved = {"functions": functions, "identity": lambda value: value, "weights": [1.5, 2.5]}
"""


def stored(version):
    return Path(__file__).parents[1] / f"data/checkpoints/python-{version}/functions.pkl"


@contextlib.contextmanager
def pickling_as_3_12():
    """A stand-in for saving with 3.12: each pickled function gets the body of a stored one."""
    from ray.cloudpickle import cloudpickle

    bodies = []

    class Collector(pickle.Unpickler):
        def find_class(self, module, name):
            found = super().find_class(module, name)
            if name == "_builtin_type":
                return lambda kind: collect if kind == "CodeType" else found(kind)
            return found

    def collect(*arguments):
        bodies.append(arguments[6])
        return (lambda: None).__code__.replace(co_freevars=arguments[-2])

    def foreign(code):
        kind, arguments = own(code)
        return kind, (*arguments[:6], bodies[0], *arguments[7:])

    Collector(io.BytesIO(stored("3.12").read_bytes())).load()
    own = cloudpickle._code_reduce
    with (
        mock.patch.dict(cloudpickle.Pickler._dispatch_table, {types.CodeType: foreign}),
        # Or reading a class back would change the one that this process has.
        mock.patch.object(cloudpickle, "_get_or_create_tracker_id", lambda _: None),
    ):
        yield


if __name__ == "__main__":
    ray = sys.modules["ray"] = types.ModuleType("ray")
    ray.__path__ = [sys.argv[1]]
    from ray.cloudpickle import cloudpickle

    script = {"__name__": "__main__"}
    exec(compile(SCRIPT, "train.py", "exec"), script)
    stored("{}.{}".format(*sys.version_info)).write_bytes(cloudpickle.dumps(script["saved"]))
