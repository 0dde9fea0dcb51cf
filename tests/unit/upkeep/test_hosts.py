"""What the tests and the commands make of each kind of machine, which is pretended here."""

import sys

import pytest
from support import assert_refused, run, user_variables

from feedstock import ROOT

PRETEND = """
import platform, runpy, sys
platform.system, platform.machine = (lambda name=name: name for name in sys.argv[1:3])
del sys.argv[:3]
runpy.run_module(sys.argv[0], run_name="__main__")
"""
SAMPLES = """
import pytest

@pytest.mark.only_on("linux", reason="It reads /proc.")
def test_linux(): ...

@pytest.mark.only_on("linux-64", reason="It runs qemu.")
def test_x86(): ...
"""


def on(system, machine, *command, **options):
    return run(sys.executable, "-c", PRETEND, system, machine, *command, **options)


@pytest.mark.parametrize(
    ("system", "machine", "phrases"),
    [
        ("Linux", "x86_64", ["2 passed"]),
        ("Linux", "aarch64", ["1 passed, 1 skipped", "It needs x86-64 Linux. It runs qemu."]),
        ("Darwin", "arm64", ["2 skipped", "It needs Linux. It reads /proc."]),
    ],
)
def test_a_test_for_another_host_skips_and_says_why(tmp_path, system, machine, phrases):
    (tmp_path / "test_samples.py").write_text(SAMPLES)
    pytest_ = ["pytest", "-p", "hosts", "-rs", "--strict-markers"]
    ran = on(system, machine, *pytest_, cwd=tmp_path, env=user_variables(ROOT / "tests/kit"))
    assert all(phrase in ran.stdout for phrase in phrases), ran.stdout


def test_a_host_without_packages_is_told_so():
    refused = on("Linux", "riscv64", "feedstock", "test", cwd=ROOT, check=False)
    assert_refused(refused, "none for linux-riscv64", "linux-aarch64, osx-arm64")


@pytest.mark.parametrize(
    ("system", "machine", "wanted"),
    [("Linux", "aarch64", "linux-aarch64"), ("Darwin", "arm64", "osx-arm64")],
)
def test_the_packages_that_run_are_those_of_the_host(tmp_path, system, machine, wanted):
    (tmp_path / "chosen.py").write_text(
        "import support; from feedstock.compare import sides\n"
        "from feedstock.bench import contenders\n"
        "print(*{it.platform for it in (support.HOST, sides.CONFIG, contenders.CONFIG)})"
    )
    variables = user_variables(tmp_path, ROOT / "tests/kit")
    assert on(system, machine, "chosen", cwd=ROOT, env=variables).stdout == f"{wanted}\n"
