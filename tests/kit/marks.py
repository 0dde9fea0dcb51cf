"""Marks for the tests that run in both flavours."""

import pytest
from ray.rllib._distro import flavour


def slow_with_tensorflow(test):
    """CI runs it with PyTorch, where it takes less time."""
    return pytest.mark.slow(test) if flavour.selected() == "tf" else test
