"""TensorFlow imports quietly beside protobuf 6 and pyarrow, in either order."""

import subprocess
import sys

COMPUTE = """
assert pyarrow.array([1, 2]).sum().as_py() == 3
assert int(tensorflow.function(tensorflow.reduce_sum)([1, 2])) == 3
"""


def test_quiet_imports():
    for order in ("tensorflow, pyarrow", "pyarrow, tensorflow"):
        command = [sys.executable, "-c", f"import {order}{COMPUTE}"]
        run = subprocess.run(command, capture_output=True, text=True)
        assert run.returncode == 0, run.stderr
        assert "GetPrototype" not in run.stderr, run.stderr
