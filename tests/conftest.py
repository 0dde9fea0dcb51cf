import os
import tempfile
from pathlib import Path

import pytest
from workshop import folder_for

from feedstock.bootstrap import conda_settings
from feedstock.bootstrap.process import remove
from recipe.repackage import digest

# Long runs first, so that both workers finish together. The README's tests build for themselves,
# so they fill the wait for the first build.
FIRST = (
    "test_readme.py",
    "test_essentials.py",
    "test_build.py",
    "test_bundle_installer.py",
    "test_compare.py",
    "test_export.py",
    "test_bundle.py",
    "test_installed.py",
)


def pytest_addoption(parser):
    parser.addoption(
        "--reuse",
        type=Path,
        metavar="DIR",
        help="keep built packages and environments here, until the recipe changes",
    )


def pytest_configure(config):
    """Choose the folder in which the workers share what they build."""
    if hasattr(config, "workerinput"):
        return
    if kept := config.getoption("--reuse"):
        folder = folder_for(kept, digest.of())
    else:
        # Beside the package cache, so that environments are made of hard links.
        folder = Path(tempfile.mkdtemp(prefix="tests-", dir=conda_settings.cache()))
        config.add_cleanup(lambda: remove(folder))
    os.environ["FEEDSTOCK_WORKSHOP"] = str(folder.resolve())


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if item.path.is_relative_to(Path(__file__).with_name("unit")):
            item.add_marker(pytest.mark.quick)
    items.sort(key=lambda item: (*FIRST, item.path.name).index(item.path.name))
