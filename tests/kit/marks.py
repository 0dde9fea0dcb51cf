"""Marks for the tests that run in both flavours."""

from importlib.util import find_spec

import pytest


def slow_with_tensorflow(test):
    """CI runs it with PyTorch, where it takes less time."""
    return test if find_spec("torch") else pytest.mark.slow(test)
