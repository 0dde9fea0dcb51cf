"""This package brings in no framework, so each export checks for what it needs."""

from __future__ import annotations

from importlib.util import find_spec

from ray.rllib.utils import flavour

from .errors import ExportError


def require(framework: str) -> None:
    """`framework` is the argument of `config.framework()` that the checkpoint was trained with."""
    name, module, package = (
        ("PyTorch", "torch", "ray-rllib-torch")
        if framework == "torch"
        else ("TensorFlow", "tensorflow", "ray-rllib-tf")
    )
    if flavour.keeps_out(framework) or not find_spec(module):
        raise ExportError(
            f"This checkpoint was trained with {name}, which this RLlib lacks. Export it in an "
            f"environment with {package}."
        )
    if module == "tensorflow" and not find_spec("tf2onnx"):
        raise ExportError(
            "A TensorFlow checkpoint also needs tf2onnx. Run `conda install tf2onnx` or, if that "
            "does not solve, `pip install --no-deps tf2onnx`."
        )
