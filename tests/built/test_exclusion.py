"""The solver never lets both frameworks into one environment."""

import json
import shutil

import pytest
from support import run

from feedstock import toolchain

FRAMEWORKS = (
    {"pytorch", "libtorch"},
    {"tensorflow", "tensorflow-base", "libtensorflow_cc", "libtensorflow_framework"},
)
INTRUDERS = [
    ("torch", "ray-rllib-tf"),
    ("torch", "tf-keras"),
    ("torch", "libtensorflow_framework"),
    ("tf", "ray-rllib-torch"),
    ("tf", "torchvision"),
    ("tf", "libtorch"),
]


@pytest.fixture(params=["conda", "micromamba"])
def solve(request, workshop, linux_build):
    """Returns the names that an environment would hold, or None if that is refused."""
    variables = toolchain.variables() if request.param == "conda" else toolchain.mamba_variables()

    def solve(verb, prefix, *specs):
        command = [toolchain.tool(request.param), verb, "--dry-run", "--json", "--prefix", prefix]
        command += ["--channel", workshop.channel.as_uri(), *toolchain.CONDA_FORGE]
        result = run(*command, "--strict-channel-priority", *specs, check=False, env=variables)
        if result.returncode:
            assert "<0a0" in result.stdout or "conflict" in result.stdout, result.stdout
            return None
        plan = json.JSONDecoder().raw_decode(result.stdout[result.stdout.index("{") :])[0]
        installed = {file.name.rsplit("-", 2)[0] for file in prefix.glob("conda-meta/*.json")}
        removed, added = (
            {p["name"] for p in plan["actions"].get(k, [])} for k in ("UNLINK", "LINK")
        )
        return installed - removed | added

    return solve


def test_each_intruder_solves_by_itself(workshop, linux_build):
    from support import LINUX

    outside = {name for _, name in INTRUDERS if not name.startswith("ray-")}
    assert [n for n in outside if workshop.installer(LINUX).missing([n])] == []


@pytest.mark.parametrize(("flavour", "intruder"), INTRUDERS)
def test_refused_when_asked_at_once(solve, tmp_path, flavour, intruder):
    assert solve("create", tmp_path / "env", f"ray-rllib-{flavour}", intruder) is None


@pytest.mark.parametrize(("flavour", "intruder"), INTRUDERS)
def test_refused_or_swapped_when_asked_later(solve, request, tmp_path, flavour, intruder):
    # A solver reads nothing of an environment but this folder.
    installed = request.getfixturevalue(f"{flavour}_env")
    shutil.copytree(installed / "conda-meta", tmp_path / "conda-meta")
    names = solve("install", tmp_path, intruder)
    assert names is None or sum(bool(names & framework) for framework in FRAMEWORKS) == 1
