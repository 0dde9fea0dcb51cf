"""What `test` checks in each installed flavour: RLlib learns, saves, restores and exports."""

import pytest
from inner_pytest import relay, run_pytest
from support import RAY_TESTS, environments_for


@pytest.mark.parametrize("flavour", ["torch", "tf"])
def test_the_flavour(workshop, subtests, flavour):
    environment = f"{flavour}_export"
    files = [
        file
        for file in RAY_TESTS
        if "pytest.mark.essential" in file.read_text()
        and {flavour, environment} & set(environments_for(file))
    ]
    prefix, variables = workshop.setting(environment)
    results, _ = run_pytest(prefix, files, variables, "-m", "essential")
    assert {"learning", "export"} <= {file.parent.name for file in files} and results
    relay(results, subtests)
