"""What build-locally.py leaves behind, for each platform."""

import json
import re
import shlex

import pytest
from support import (
    ARM,
    HOST,
    LINUX,
    MAC,
    outcomes,
    pinned_wheel,
    run,
)

from feedstock.artifacts import recipe_files, requirements
from feedstock.artifacts.packages import name_of
from feedstock.bootstrap import conda_settings, configs, toolchain
from feedstock.build import emulation, package_tests

# Builds take turns, so a second worker here would only wait for the first.
pytestmark = pytest.mark.xdist_group("builds")


def package_tester(workshop, config):
    family = workshop.packages(config)
    return package_tests.Tester(workshop.installer(config), family, workshop.folder)


def test_the_tensorflow_flavour_passes_its_own_tests(workshop):
    """test_readme.py covers the PyTorch flavour."""
    outcome = package_tester(workshop, HOST).test("ray-rllib-tf")
    assert outcome.summary.startswith("passed"), outcome


@pytest.mark.slow
def test_this_machines_packages_pass_their_own_tests(workshop):
    outcomes = package_tester(workshop, HOST).test_all()
    assert not [outcome.detail for outcome in outcomes.values() if outcome.failed]
    results = {name: outcome.summary for name, outcome in outcomes.items()}
    # These may lack a dependency on conda-forge; the next test fills it in.
    for name in ("ray-default", "ray-serve", "ray-air", "ray-all"):
        assert re.match("passed|not tested: conda-forge cannot supply .", results.pop(name))
    # A Mac has TensorFlow's packages too, and a virtual one skips the tests of its GPU.
    count, wanted = (16, r"passed(, \d+ skipped: The GPU .+)?") if HOST == MAC else (14, "passed")
    assert len(results) == count
    assert all(re.fullmatch(wanted, summary) for summary in results.values()), results


@pytest.mark.parametrize("name", ["ray-default", "ray-serve"])
def test_dashboard_and_serve_work(workshop, dashboard_env, name):
    folder = workshop.package(HOST, name).root / "info" / "test"
    activated = [toolchain.tool("micromamba"), "run", "--prefix", dashboard_env]
    run(*activated, "bash", "-e", "run_test.sh", cwd=folder, env=conda_settings.mamba_variables())


@pytest.mark.slow
@pytest.mark.only_on("linux-64", reason="It runs ARM programs under qemu.")
def test_the_newest_python_runs_under_qemu(workshop):
    if obstacle := emulation.obstacle():
        pytest.skip(obstacle)
    outcome = package_tester(workshop, ARM).test("ray-rllib-torch")
    assert outcome.summary.startswith("passed under qemu"), outcome


@pytest.mark.only_on("linux", reason="A Mac runs these packages.")
def test_mac_packages_are_audited_and_reported_as_not_run(workshop, host_build):
    printed = workshop.build(MAC)
    assert "146 of the plug-in's 146 TensorFlow symbols resolve" in printed
    (outcome,) = set(outcomes(printed).values())
    assert outcome == f"not tested: osx-arm64 does not run on {HOST.platform}"


def test_builds_add_up_in_one_indexed_channel(workshop, host_build):
    for config in (LINUX, ARM, MAC):
        built = {package.archive.name for package in workshop.packages(config)}
        index = json.loads((workshop.channel / config.platform / "repodata.json").read_text())
        assert len(built) >= 12
        assert built <= index["packages.conda"].keys()


@pytest.mark.slow
def test_another_python_joins_the_channel(workshop, host_build):
    newer = configs.find(HOST.platform, "3.12")
    assert package_tester(workshop, newer).test("ray-default").summary == "passed"
    index = (workshop.channel / HOST.platform / "repodata.json").read_text()
    assert all(workshop.package(c, "ray-core").archive.name in index for c in (HOST, newer))


def test_the_printed_install_line_solves(host_build):
    lines = re.findall(r"^  (conda create .*)$", host_build, re.MULTILINE)
    assert len(lines) == 2
    plan = json.loads(run(*shlex.split(lines[0]), "--dry-run", "--json").stdout)
    ours = [p for p in plan["actions"]["LINK"] if p["name"].startswith("ray-")]
    assert len(ours) == 5
    assert all(p["base_url"].startswith("file:") for p in ours)


@pytest.mark.parametrize("config", [LINUX, ARM, MAC], ids=str)
def test_platform_selects_the_variant(workshop, host_build, config):
    packages = {package.name: package for package in workshop.packages(config)}
    on_mac = config == MAC
    assert packages["ray-rllib-torch"].index["build"].startswith("mps_" if on_mac else "generic_")
    needed = {name_of(spec) for package in packages.values() for spec in package.depends}
    assert ("tensorflow-metal" in needed) == ("tensorflow-metal" in packages) == on_mac
    assert ("__osx" in needed, "__glibc" in needed) == (on_mac, not on_mac)
    tag = config.python.replace(".", "")
    assert f"python_abi {config.python}.* *_cp{tag}" in packages["ray-core"].depends


def test_the_core_is_lean_and_carries_its_licences(workshop, host_build):
    core = workshop.package(LINUX, "ray-core")
    assert not [p for p in core.paths if p.endswith((".jar", ".map"))]
    assert any(p.endswith("dashboard/client/build/index.html") for p in core.paths)
    for path in (p for p in core.paths if p.endswith((".so", "/raylet"))):
        content = (core.root / path).read_bytes()
        assert b".debug_info" not in content if "thirdparty" in path else b".symtab" in content
    licences = core.root / "info" / "licenses"
    assert "END OF TERMS AND CONDITIONS" in next(licences.rglob("Apache-2.0.txt")).read_text()
    assert list(licences.rglob("psutil-*/LICENSE"))


@pytest.mark.parametrize("config", configs.all_configs(), ids=str)
def test_run_requirements_match_the_wheels(config):
    depends = recipe_files.run_requirements(config)
    projects = [wheel.project for wheel in recipe_files.pinned_wheels(config)]
    differences = [
        difference
        for project in projects
        for difference in requirements.differences(
            project, pinned_wheel(config, project), depends, config
        )
    ]
    assert [str(d) for d in differences if not d.reason] == []
    assert ("ray-rllib", "pillow") in {(d.output, d.package) for d in differences}
