"""Each file of tests/installed/, in the environments that its folder names."""

import pytest
from inner_pytest import relay, run_pytest
from support import environments_for

from feedstock import ROOT

FILES = [*sorted(ROOT.glob("tests/installed/*/test_*.py")), ROOT / "recipe/tests/test_mps.py"]
RUNS = [
    pytest.param(
        str(file.relative_to(ROOT)),
        environment,
        marker,
        marks=[pytest.mark.slow] if marker == "slow" else [],
        id=f"{file.stem}-{environment}" + ("-slow" if marker == "slow" else ""),
    )
    for file in FILES
    for environment in environments_for(file)
    for marker in ("not slow", "slow")
    if marker != "slow" or "slow" in file.read_text()
]


@pytest.mark.parametrize(("file", "environment", "marker"), RUNS)
def test_file(setting_of, subtests, file, environment, marker):
    prefix, variables = setting_of(environment)
    results, printed = run_pytest(prefix, file, variables, "-m", marker, "--durations=5")
    print(printed[-20000:])
    if not results:
        pytest.skip(f"{file} has no test that is {marker}")
    relay(results, subtests)
