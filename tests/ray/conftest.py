import os
import sys
from pathlib import Path

import pytest
from small_runs import ON_A_BUSY_MACHINE


def pytest_configure():
    # isolated.py sets this wherever it runs.
    if os.environ.get("RAY_USAGE_STATS_REPORT_URL") != "http://127.0.0.1:9/":
        raise pytest.UsageError("These tests start Ray. Run them under recipe/tests/isolated.py.")


@pytest.fixture(scope="module", autouse=True)
def a_cluster_for_each_file():
    """Files share a process, and each starts Ray as it needs it."""
    yield
    if ray := sys.modules.get("ray"):
        ray.shutdown()
    # `ray start` leaves its address here, and any later `ray.init()` would wait for that node.
    Path(os.environ["RAY_TMPDIR"], "ray/ray_current_cluster").unlink(missing_ok=True)


@pytest.fixture(scope="module")
def patient_ray():
    with pytest.MonkeyPatch.context() as patch:
        for name, value in ON_A_BUSY_MACHINE.items():
            patch.setenv(name, value)
        yield
