"""Each file of tests/ray/, in the environments that its marker names."""

import pytest
from inner_pytest import relay, run_pytest
from support import environments_for

from feedstock import ROOT

FILES = [*sorted(ROOT.glob("tests/ray/*/test_*.py")), ROOT / "recipe/tests/test_mps.py"]
# To keep CI within its time. Those for TensorFlow run there with PyTorch.
ONLY_WITH_SLOW = """
    test_acting-tf test_everyday_use-tf test_first_run-tf test_forked_runners-tf
    test_idle_driver-tf test_no_cluster-tf test_promise-tf test_export_command-tf_export
    test_exported_actions-tf_export test_portable_files-tf_export test_second_runtime-tf_export
    test_same_results-torch test_template_trouble-torch test_two_clusters-dashboard
    test_virtual_mac-mps
""".split()  # noqa: SIM905
RUNS = [
    pytest.param(
        str(file.relative_to(ROOT)),
        environment,
        marker,
        marks=[pytest.mark.slow]
        if marker == "slow" or f"{file.stem}-{environment}" in ONLY_WITH_SLOW
        else [],
        id=f"{file.stem}-{environment}" + ("-slow" if marker == "slow" else ""),
    )
    for file in FILES
    for environment in environments_for(file)
    for marker in ("not slow", "slow")
    if marker != "slow" or "slow" in file.read_text()
]


@pytest.mark.parametrize(("file", "environment", "marker"), RUNS)
def test_file(workshop, subtests, file, environment, marker):
    prefix, variables = workshop.setting(environment)
    results, printed = run_pytest(prefix, file, variables, "-m", marker, "--durations=5")
    print(printed[-20000:])
    if not results:
        pytest.skip(f"{file} has no test that is {marker}")
    relay(results, subtests)
