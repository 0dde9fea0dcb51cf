"""The workshop, and what tests take from it most."""

import os
from pathlib import Path

import pytest
from support import LINUX
from workshop import Workshop

from feedstock.bootstrap import configs


@pytest.fixture(scope="session")
def workshop():
    if configs.host_platform() != "linux-64":
        pytest.fail("These tests run the linux-64 packages. Elsewhere, use `test --quick`.")
    return Workshop(Path(os.environ["FEEDSTOCK_WORKSHOP"]))


@pytest.fixture(scope="session")
def linux_build(workshop):
    return workshop.build(LINUX)


@pytest.fixture(scope="session")
def torch_env(workshop):
    return workshop.prefix("torch")


@pytest.fixture(scope="session")
def tf_env(workshop):
    return workshop.prefix("tf")


@pytest.fixture(scope="session")
def torch_export_env(workshop):
    return workshop.prefix("torch_export")


@pytest.fixture(scope="session")
def tf_export_env(workshop):
    return workshop.prefix("tf_export")


@pytest.fixture(scope="session")
def dashboard_env(workshop):
    return workshop.prefix("dashboard")


@pytest.fixture(scope="session")
def stock_ray(workshop):
    return workshop.stock_ray()
