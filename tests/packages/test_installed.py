"""The tests of tests/ray/, in the environments that their markers name.

The files of one topic share a process, unless they are marked `own_process`. The tests that are
marked `essential` are left to test_essentials.py.
"""

import re
from collections import defaultdict

import pytest
from inner_pytest import relay, run_pytest
from support import RAY_TESTS, environments_for

from feedstock import RECIPE


def runs():
    together = defaultdict(list)
    for file in RAY_TESTS:
        alone = "pytest.mark.own_process" in file.read_text()
        for environment in environments_for(file):
            together[file.stem if alone else file.parent.name, environment].append(file)
    together["test_mps", "mps"] = [RECIPE / "tests/test_mps.py"]
    # The largest first, so that the workers finish together.
    for (name, environment), files in sorted(together.items(), key=lambda run: -len(run[1])):
        usual = "not slow" if environment == "mps" else "not slow and not essential"
        yield pytest.param(files, environment, usual, id=f"{name}-{environment}")
        for file in (file for file in files if re.search(r"mark\.slow|@slow_", file.read_text())):
            label = f"{file.stem}-{environment}-slow"
            yield pytest.param([file], environment, "slow", id=label, marks=pytest.mark.slow)


@pytest.mark.parametrize(("files", "environment", "marker"), list(runs()))
def test_inside(workshop, subtests, files, environment, marker):
    prefix, variables = workshop.setting(environment)
    results, printed = run_pytest(prefix, files, variables, "-m", marker, "--durations=15")
    print(printed[-20000:])
    if not results:
        pytest.skip(f"No test in {environment} is {marker}")
    relay(results, subtests)
