import os

import pytest


def pytest_configure():
    # isolated.py sets this wherever it runs.
    if os.environ.get("RAY_USAGE_STATS_REPORT_URL") != "http://127.0.0.1:9/":
        raise pytest.UsageError("These tests start Ray. Run them under recipe/tests/isolated.py.")
