"""The workshop, and what tests take from it most."""

import os
from pathlib import Path

import pytest
from support import HOST, LINUX
from workshop import Workshop


@pytest.fixture(scope="session")
def workshop():
    return Workshop(Path(os.environ["FEEDSTOCK_WORKSHOP"]))


@pytest.fixture(scope="session")
def host_build(workshop):
    return workshop.build(HOST)


@pytest.fixture(scope="session")
def linux_build(workshop):
    """For tests that inspect the linux-64 packages, which any host can build."""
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
