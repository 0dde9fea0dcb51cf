"""A driver with a cluster has as long as it needs to clean up after SIGTERM."""

import pytest
from scenarios.processes import run_python

pytestmark = pytest.mark.environments("torch")


def test_no_abort_is_due_after_sigterm():
    run_python("""
        import signal, ray

        ray.init(num_cpus=1)
        try:
            signal.raise_signal(signal.SIGTERM)
            raise AssertionError("SIGTERM was ignored")
        except SystemExit as end:
            assert end.code == 15
            assert signal.alarm(0) == 0, "the process is about to be aborted"
            assert ray.get(ray.put(7)) == 7
    """)
