from pathlib import Path

import pytest


def pytest_addoption(parser):
    parser.addoption(
        "--reuse",
        type=Path,
        metavar="DIR",
        help="keep built packages and environments here, and use those already there",
    )


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if item.path.parent.name == "quick":
            item.add_marker(pytest.mark.quick)
    items.sort(key=lambda item: item.path.parent.name != "quick")
