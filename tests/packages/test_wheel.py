"""The wheel that --wheels writes. test_existing_project.py installs it."""

import zipfile

import pytest
from packaging.metadata import Metadata
from packaging.specifiers import SpecifierSet
from projects import wheel_of
from support import ARM, HOST, MAC, assert_refused, build_locally, pinned_wheel

from feedstock.artifacts import recipe_files, requirements
from feedstock.artifacts.packages import name_of
from feedstock.audit import pip_wheel as audit


def metadata_of(wheel):
    with zipfile.ZipFile(wheel) as archive:
        return archive.read("-".join(wheel.name.split("-")[:2]) + ".dist-info/METADATA")


def test_it_is_a_modified_ray_with_our_build_in_its_version(workshop):
    core, wheel = workshop.package(HOST, "ray-core").index, wheel_of(workshop)
    version = f"{core['version']}+{core['build_number']}"
    assert wheel.name == pinned_wheel(HOST).name.replace(core["version"], version)
    metadata = Metadata.from_email(metadata_of(wheel))
    assert metadata.version in SpecifierSet(f"=={core['version']}")
    assert "modified Ray" in metadata.summary
    assert core["license"] in metadata.license_expression
    for licence in ("ray-core/licenses/NOTICE.txt", "ray-rllib/licenses/BSD-3-Clause.txt"):
        assert licence in metadata.license_files
    stock = Metadata.from_email(metadata_of(pinned_wheel(HOST)))
    assert set(stock.requires_dist) < set(metadata.requires_dist)


def test_every_platforms_wheel_has_the_same_requirements(workshop):
    """uv reads those of one, and takes them for all."""
    wheels = [wheel_of(workshop, config) for config in (HOST, ARM, MAC)]
    listed = [set(Metadata.from_email(metadata_of(wheel)).requires_dist) for wheel in wheels]
    assert listed[0] == listed[1] == listed[2]


@pytest.mark.parametrize("extra", ["rllib", "rllib-torch", "rllib-tf", "rllib-export"])
def test_an_extra_brings_what_its_conda_package_does(workshop, extra):
    family, wheel = workshop.packages(HOST), wheel_of(workshop)
    brought = workshop.package(HOST, f"ray-{extra}").brings(family)
    specs = (spec for ours in brought if ours.name.startswith("ray-") for spec in ours.depends)
    by_conda = {name_of(spec) for spec in specs if not spec.startswith("ray-")}
    by_pip = requirements.wheel_requirements(wheel, extra, HOST)
    assert by_pip.keys() == by_conda - requirements.SYSTEM


def test_a_mac_gets_the_tensorflow_that_the_metal_plugin_needs(workshop):
    by_pip = requirements.wheel_requirements(wheel_of(workshop), "rllib-tf", MAC)
    for project in ("tensorflow", "tensorflow-metal"):
        version = recipe_files.variable(recipe_files.VERSION_VARIABLES[project])
        assert by_pip[project] == f"{project} =={version}"


def test_every_check_of_its_audit_can_fail(workshop, tmp_path):
    wheel, packages = wheel_of(workshop), workshop.packages(HOST)
    info = "-".join(wheel.name.split("-")[:2]) + ".dist-info"
    with zipfile.ZipFile(wheel) as archive:
        files = {name: archive.read(name) for name in archive.namelist()}
    files["ray/_raylet.so"] += b"\0"
    files["ray/actor.py"] += b"\n"
    files["ray/rllib/_flavours/torch"] = b""
    files[f"{info}/WHEEL"] = files[f"{info}/WHEEL"].replace(b"Tag: cp3", b"Tag: pp3")
    files[f"{info}/METADATA"] = files[f"{info}/METADATA"].replace(b"Name: ray", b"Name: ours")
    files[f"{info}/entry_points.txt"] = b"[console_scripts]\n"
    del files["ray/job_config.py"], files[f"{info}/licenses/ray-core/licenses/NOTICE.txt"]
    damaged = tmp_path / wheel.name
    with zipfile.ZipFile(damaged, "w") as archive:
        for name, content in files.items():
            archive.writestr(name, content)

    other = "linux-64" if HOST.platform == ARM.platform else ARM.platform
    problems = "\n".join(audit.problems(damaged, pinned_wheel(HOST), packages, other))
    for problem in (
        "RECORD is wrong about ray/actor.py",
        "RECORD is wrong about ray/job_config.py",
        "WHEEL states other tags",
        f"its tag is not for {other}",
        "METADATA names ours",
        "the licence ray-core/licenses/NOTICE.txt is missing",
        "lacks the command rllib-doctor",
        "ray/job_config.py is missing",
        "ray/job_config.py of Ray's wheel is left out",
        "ray/actor.py differs from the conda package's copy",
        "ray/rllib/_flavours/torch is in no conda package",
        "ray/_raylet.so differs from the binary in Ray's wheel",
        "raylet/raylet is not executable",
    ):
        assert problem in problems
    damaged.write_text("cut short")
    assert "damaged" in audit.problems(damaged, pinned_wheel(HOST), packages, HOST.platform)[0]


@pytest.mark.parametrize(
    ("option", "reason"),
    [("--from-source", "C++ runtime"), ("--debug", "builds nothing"), ("--docker", "no --wheels")],
)
def test_options_that_cannot_give_a_wheel_are_refused(option, reason):
    assert_refused(build_locally("--wheels", option, check=False), reason)
