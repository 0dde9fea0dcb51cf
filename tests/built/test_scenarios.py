"""Each scenario of tests/scenarios/ and of the MPS package test, on installed packages."""

from functools import cache

import pytest
from support import run_scenarios, scenarios_in

FILES = (
    "tests/scenarios/torch_flavour.py",
    "tests/scenarios/tf_flavour.py",
    "tests/scenarios/tf_gpu.py",
    "recipe/tests/mps.py",
    "tests/scenarios/mps_limits.py",
    "tests/scenarios/startup.py",
    "tests/scenarios/lazy_imports.py",
)


@pytest.fixture(scope="module")
def outcomes(request, setting_of):
    @cache
    def of(file):
        selected = (i.callspec.params for i in request.session.items if i.path == request.path)
        names = [params["name"] for params in selected if params["file"] == file]
        prefix, variables = setting_of(file)
        return run_scenarios(prefix, file, names, variables)

    return of


@pytest.mark.parametrize(("file", "name"), [s for file in FILES for s in scenarios_in(file)])
def test_scenario(outcomes, file, name):
    error = outcomes(file)[name]
    if error:
        pytest.fail(error, pytrace=False)
