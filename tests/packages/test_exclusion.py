"""The solver never lets both frameworks into one environment."""

import json
import re

import pytest
from support import HOST, LINUX, MAC, run

from feedstock.bootstrap import conda_settings, toolchain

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


def for_each_intruder(in_ci):
    """conda takes some 15 s to give up on each, so CI tries only a few."""
    pairs = [pytest.param(*p, marks=[] if p in in_ci else pytest.mark.slow) for p in INTRUDERS]
    return pytest.mark.parametrize(("flavour", "intruder"), pairs)


@pytest.fixture(params=["conda", "micromamba"])
def solve(request, workshop, host_build):
    """Returns the names that an environment would hold, or None if that is refused."""
    variables = (
        conda_settings.variables() if request.param == "conda" else conda_settings.mamba_variables()
    )
    if HOST == LINUX:
        # TensorFlow asks for this level, and a partial mirror lacks it for some CPUs' names.
        variables["CONDA_OVERRIDE_ARCHSPEC"] = "x86_64_v3"

    def solve(verb, prefix, *specs):
        command = [toolchain.tool(request.param), verb, "--dry-run", "--json", "--prefix", prefix]
        command += ["--channel", workshop.channel.as_uri(), *conda_settings.CONDA_FORGE]
        result = run(*command, "--strict-channel-priority", *specs, check=False, env=variables)
        if result.returncode:
            assert re.search("Could not solve|solver_problems", result.stdout), result.stdout
            return None
        plan = json.JSONDecoder().raw_decode(result.stdout[result.stdout.index("{") :])[0]
        installed = {file.name.rsplit("-", 2)[0] for file in prefix.glob("conda-meta/*.json")}
        removed, added = (
            {p["name"] for p in plan["actions"].get(k, [])} for k in ("UNLINK", "LINK")
        )
        return installed - removed | added

    return solve


@pytest.mark.parametrize("flavour", ["torch", "tf"])
def test_what_is_refused_below_solves_beside_its_own_flavour(solve, tmp_path, flavour):
    friends = {name for other, name in INTRUDERS if other != flavour}
    if HOST == MAC:  # Our own TensorFlow holds that library.
        friends.discard("libtensorflow_framework")
    assert friends <= solve("create", tmp_path / "env", *friends)


@for_each_intruder(in_ci=[INTRUDERS[0], INTRUDERS[-1]])
def test_refused_when_asked_at_once(solve, tmp_path, flavour, intruder):
    assert solve("create", tmp_path / "env", f"ray-rllib-{flavour}", intruder) is None


@for_each_intruder(in_ci=INTRUDERS[:1])
def test_refused_or_swapped_when_asked_later(solve, request, flavour, intruder):
    names = solve("install", request.getfixturevalue(f"{flavour}_env"), intruder)
    if names and not intruder.startswith("ray-"):
        # micromamba makes room by removing the flavour, and no recipe can forbid that.
        assert not names & {f"ray-rllib-{flavour}", f"ray-{flavour}"}
    else:
        assert names is None or sum(bool(names & framework) for framework in FRAMEWORKS) == 1
