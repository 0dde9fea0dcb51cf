"""A pytest plug-in for the marker `only_on`, which skips a test that this machine cannot run.

    @pytest.mark.only_on("linux", reason="It reads /proc.")

The first argument is "linux" for both kinds of Linux, or "linux-64".
"""

import platform

import pytest

# Asked of this Python, which may be an emulated one.
SYSTEM = platform.system().lower()
PLATFORM = f"{SYSTEM}-{platform.machine().replace('x86_64', '64')}"
NAMES = {"linux": "Linux", "linux-64": "x86-64 Linux"}


def pytest_configure(config):
    config.addinivalue_line("markers", "only_on(platform, reason): it is skipped anywhere else")


def pytest_itemcollected(item):
    for marker in list(item.iter_markers("only_on")):
        (wanted,) = marker.args
        reason = f"It needs {NAMES[wanted]}. {marker.kwargs['reason']}"
        item.add_marker(pytest.mark.skipif(wanted not in (SYSTEM, PLATFORM), reason=reason))
