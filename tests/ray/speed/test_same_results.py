"""Seeded training ends exactly as it does without the patches that speed it up.

An LSTM rounds differently, so `compare` checks that one.
"""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest
import ray
from ray.rllib._distro import flavour
from scenarios.processes import ROOT, run_python

pytestmark = pytest.mark.environments("torch", "tf")

TORCH = flavour.selected() == "torch"


@pytest.fixture(scope="module")
def without_shortcuts(tmp_path_factory, patient_ray):
    """A folder with the installed Ray, less the patches that speed training up."""
    folder = tmp_path_factory.mktemp("plain")
    installed = Path(ray.__path__[0])
    (folder / "ray").mkdir()
    for part in installed.iterdir():
        if part.name == "rllib":
            shutil.copytree(part, folder / "ray" / "rllib")
        else:
            (folder / "ray" / part.name).symlink_to(part)
    for name in ("replay-from", "keep-waiting-threads", "take-shortcuts"):
        (patch,) = ROOT.glob(f"recipe/patches/ray/*/{name}-*.patch")
        subprocess.run(["patch", "-R", "--force", "-p1", "-d", folder, "-i", patch], check=True)
    (folder / "ray/rllib/_distro/speed/shortcuts.py").unlink()
    return folder


def outcomes(cases, **variables):
    code = "import runpy; runpy.run_module('seeded_runs', run_name='__main__', alter_sys=True)"
    output = run_python(code, *cases, OMP_NUM_THREADS="1", PYTHONHASHSEED="0", **variables)
    return json.loads(output.partition("\nOUTCOMES ")[2].splitlines()[0])


def compare(cases, folder):
    path = f"{folder}{os.pathsep}{os.environ['PYTHONPATH']}"
    plain, ours = outcomes(cases, PYTHONPATH=path, RAY_WORKER_TEMPLATE="0"), outcomes(cases)
    assert plain["ray"] == str(folder / "ray") != ours["ray"]
    for case in cases:
        assert ours[case] == plain[case], case
        assert any("loss" in name for name in ours[case]["metrics"]), case


@pytest.mark.skipif(not TORCH, reason="The slow test covers TensorFlow.")
def test_with_pytorch(without_shortcuts):
    compare(["PPO", "continuous", "nested", "DQN", "SAC", "remote agents"], without_shortcuts)


@pytest.mark.slow
@pytest.mark.skipif(TORCH, reason="This is the PyTorch flavour.")
def test_with_tensorflow(without_shortcuts):
    compare(["PPO", "remote agents"], without_shortcuts)
