import pytest
from support import assert_refused, build_locally

from feedstock.artifacts import releases
from feedstock.bootstrap import configs


@pytest.mark.parametrize(
    "name",
    [
        "linux_aarch64",
        "linux-aarch64",
        "aarch64",
        "Linux-ARM64",
        "LINUX_AARCH64",
        "linux_aarch64_python3.11.____cpython",
        ".ci_support/linux_aarch64_python3.11.____cpython.yaml",
    ],
)
def test_every_spelling_names_the_same_config(name):
    (config,) = configs.select(name, None)
    assert (config.platform, config.python) == ("linux-aarch64", "3.11")


@pytest.mark.parametrize(
    ("system", "machine", "expected"),
    [("Darwin", "arm64", "osx-arm64"), ("Linux", "aarch64", "linux-aarch64")],
)
def test_no_argument_means_this_machine(monkeypatch, system, machine, expected):
    monkeypatch.setattr("platform.system", lambda: system)
    monkeypatch.setattr("platform.machine", lambda: machine)
    assert [c.platform for c in configs.select(None, None)] == [expected]


def test_all_pythons_and_filters():
    assert [c.python for c in configs.select("osx_arm64", "all")] == ["3.11", "3.12", "3.13"]
    assert [str(c) for c in configs.select(None, None, "osx*3.12*")] == ["osx-arm64, Python 3.12"]
    assert len(build_locally("--list", "--filter", "linux*").stdout.split()) == 6


@pytest.mark.parametrize(
    ("arguments", "advice"),
    [
        (["win_64"], "Choose linux_64, linux_aarch64, osx_arm64"),
        (["linux_64", "--python", "3.8"], "Choose 3.11, 3.12, 3.13"),
        (["linux_64_python3.12.____cpython", "--python", "3.11"], "Choose 3.12"),
        (["--filter", "win*"], "--list"),
        (["--filter", "osx*"], "Several configs match"),
        (["--output-id", "ray-core"], "Add --debug"),
        (["--docker", "--no-test"], "has no --no-test"),
        (["--output-dir", __file__], "is a file"),
    ],
)
def test_bad_arguments_are_refused(arguments, advice):
    assert_refused(build_locally(*arguments, check=False), advice)


def test_a_cache_with_a_space_is_refused(monkeypatch, tmp_path):
    monkeypatch.setenv("RAY_FEEDSTOCK_CACHE", str(tmp_path / "a b"))
    assert_refused(build_locally(check=False), "Set RAY_FEEDSTOCK_CACHE")


@pytest.mark.parametrize("python", ["3.12", "312", "3.12.4", "py312", "Python3.12", " 3.12.*"])
def test_every_spelling_names_the_same_python(python):
    assert [str(c) for c in configs.select("macOS", python)] == ["osx-arm64, Python 3.12"]


@pytest.mark.parametrize(
    ("typed", "meant"),
    [("v2.61", "2.61.0"), ("V2.60.1", "2.60.1"), ("ray-2.61.0", "2.61.0"), ("3rc1", "3.0.0rc1")],
)
def test_every_spelling_names_the_same_release(typed, meant):
    assert releases.resolve(typed) == meant
