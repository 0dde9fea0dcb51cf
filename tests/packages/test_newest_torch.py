"""The tests that depend most on PyTorch, with PyPI's newest in the place of conda-forge's."""

import pytest
from inner_pytest import relay, run_pytest
from support import compile_mps_standin, with_mps_standin

pytestmark = [
    pytest.mark.slow,
    pytest.mark.only_on("linux", reason="It uses stand-ins for two GPUs."),
]

FILES = """
    speed/test_shortcuts.py speed/test_replay.py speed/test_forking_with_cuda.py
    learning/test_torch_values.py learning/test_known_answers.py learning/test_promise.py
    checkpoints/test_torch_checkpoints.py
    export/test_exported_actions.py export/test_portable_files.py export/test_exported_parts.py
""".split()  # noqa: SIM905


@pytest.fixture(scope="module")
def newest(workshop):
    """On x86-64 Linux, it is a build for CUDA."""
    return workshop.wheels("newest-torch", "torch", "onnxscript")


@pytest.mark.parametrize("file", FILES)
def test_file(workshop, newest, subtests, file):
    prefix, variables = workshop.setting("torch_export", newest)
    results, _ = run_pytest(prefix, [f"tests/ray/{file}"], variables, "-m", "not slow")
    assert "passed" in {result.outcome for result in results}
    relay(results, subtests)


def test_on_the_stand_in_for_apples_gpu(workshop, torch_env, newest, subtests):
    library = workshop.once("newest.so", lambda to: compile_mps_standin(newest / "torch", to))
    variables = with_mps_standin(library, newest)
    results, _ = run_pytest(torch_env, ["recipe/tests/test_mps.py"], variables, "-m", "not slow")
    assert "passed" in {result.outcome for result in results}
    relay(results, subtests)
