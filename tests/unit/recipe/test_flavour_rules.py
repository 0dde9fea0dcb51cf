"""Our modules in Ray that decide by themselves, with no Ray around them."""

import importlib.util
import sys

import pytest

from feedstock import RECIPE

SOURCE = RECIPE / "src/ray-core/ray/rllib/_distro/flavour.py"


@pytest.fixture
def flavour_with(tmp_path, monkeypatch):
    monkeypatch.delenv("RLLIB_FRAMEWORK", raising=False)

    def load(*markers):
        for name in ("_distro", "_flavours"):
            (tmp_path / name).mkdir()
        for name in markers:
            (tmp_path / "_flavours" / name).touch()
        (tmp_path / "_distro/flavour.py").write_text(SOURCE.read_text())
        spec = importlib.util.spec_from_file_location("flavour", tmp_path / "_distro/flavour.py")
        module = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
        return module

    return load


@pytest.mark.parametrize(
    ("markers", "variable", "selected", "kept_out"),
    [
        (["torch"], "", "torch", {"tf", "tf2"}),
        (["tf"], "", "tf", {"torch"}),
        ([], "", None, set()),
        (["torch", "tf"], "", None, set()),
        (["torch"], "tf", "tf", {"torch"}),
        (["tf"], "any", None, set()),
    ],
)
def test_markers_and_the_variable(flavour_with, monkeypatch, markers, variable, selected, kept_out):
    monkeypatch.setenv("RLLIB_FRAMEWORK", variable)
    flavour = flavour_with(*markers)
    assert flavour.selected() == selected
    assert set(filter(flavour.keeps_out, ("torch", "tf", "tf2", None))) == kept_out


@pytest.mark.parametrize(
    ("installed", "variable", "selected"),
    [
        (["torch/__init__.py"], "", "torch"),
        (["tensorflow/__init__.py"], "", "tf"),
        (["torch/__init__.py", "tensorflow/__init__.py"], "", "torch"),
        (["torch/__init__.py", "tensorflow/__init__.py"], "tf", "tf"),
        (["torch/left_behind.txt", "tensorflow/__init__.py"], "", "tf"),
        ([], "", None),
    ],
)
def test_the_wheel_takes_what_is_installed(
    flavour_with, monkeypatch, tmp_path, installed, variable, selected
):
    for name in installed:
        (tmp_path / name).parent.mkdir()
        (tmp_path / name).touch()
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("RLLIB_FRAMEWORK", variable)
    flavour = flavour_with("pip")
    assert flavour.selected() == selected
    assert not sys.modules.keys() & {"torch", "tensorflow"}
    if selected == "torch":
        with pytest.raises(
            ImportError, match="extra rllib-tf with pip, and set RLLIB_FRAMEWORK=tf"
        ):
            flavour.keeps_out("tf2", error=True)


def test_the_refusal_names_the_package(flavour_with):
    with pytest.raises(ImportError, match="Install ray-rllib-tf"):
        flavour_with("torch").keeps_out("tf2", error=True)
