"""An experiment is stopped at its file operations, and must restore each time."""

import failing_disk
import pytest
from scenarios.processes import run_python

pytestmark = pytest.mark.environments("torch")

KINDS = ["asked for", "default"]
FAULTS = ["KILL", "FULL", "power cut"]


def sweep(tmp_path, kinds, faults, every):
    (tmp_path / "disk").mkdir()
    code = f"""
        from scenarios.stopped_experiments import sweep
        for kind in {kinds}:
            for fault in {faults}:
                sweep({str(tmp_path / "disk")!r}, kind, fault, {every})
    """
    print(run_python(code, **failing_disk.preloading(tmp_path)))


def test_an_experiment_restores_after_a_sample_of_stops(tmp_path):
    sweep(tmp_path, KINDS, FAULTS, every=37)


@pytest.mark.slow
@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize("kind", KINDS)
def test_an_experiment_restores_after_every_stop(kind, fault, tmp_path):
    sweep(tmp_path, [kind], [fault], every=1)
