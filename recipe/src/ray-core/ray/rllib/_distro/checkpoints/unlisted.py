"""Tells the parts of a checkpoint that lists none, as those of stock Ray and earlier releases."""

from __future__ import annotations

import pickle
from pathlib import Path
from typing import Any

CONSTRUCTOR = "class_and_ctor_args.pkl"
_PIPELINES = ["env_to_module_connector", "module_to_env_connector"]


def parts(folder: Path) -> list[str]:
    """Those of RLlib's that are there, and those without which it would act otherwise."""
    try:
        with (folder / CONSTRUCTOR).open("rb") as file:
            saved = _Outline(file).load()
        kind, (arguments, keywords) = saved["class"].__name__, saved["ctor_args_and_kwargs"]
    except Exception:  # The restore reports a damaged file, if it needs it at all.
        return []

    def present(*names: str) -> list[str]:
        return [name for name in names if (folder / name / CONSTRUCTOR).exists()]

    if any(folder.glob("algorithm_state.*")):
        holders = present("env_runner", *_PIPELINES)
        config = arguments[0] if arguments and isinstance(arguments[0], dict) else {}
        if config.get("_env_to_module_connector") and config.get("input_") == "sampler":
            holders = holders or ["env_runner"]
        if _PIPELINES[1] in holders:
            holders = _PIPELINES
        return ["learner_group", *holders, *present("eval_env_runner")]
    if kind == "LearnerGroup":
        return ["learner"]
    if keywords.keys() >= {"module_spec", "module"}:
        return ["rl_module"]
    if kind in ("SingleAgentEnvRunner", "MultiAgentEnvRunner"):
        return [*_PIPELINES, *present("rl_module")]
    if "rl_module_specs" in keywords:
        modules = list(map(str, keywords["rl_module_specs"] or ()))
        return modules if kind == "MultiRLModule" else present(*modules)
    if kind in ("EnvToModulePipeline", "ModuleToEnvPipeline"):
        pieces = [getattr(piece[0], "__name__", "") for piece in keywords.get("connectors", ())]
        return [name for name in pieces if name == "MeanStdFilter" or (name and present(name))]
    return []


class _Anything:
    def __new__(cls, *_: Any, **__: Any) -> Any:
        return super().__new__(cls)

    def _ignore(self, *_: Any, **__: Any) -> None:
        pass

    __init__ = __setstate__ = __setitem__ = append = extend = _ignore

    def __call__(self, *_: Any) -> Any:
        return _Anything()


class _Outline(pickle.Unpickler):
    """Gives a pickle's plain containers and its classes' names, and imports and runs nothing."""

    def find_class(self, module: str, name: str) -> Any:
        if name == "_make_skeleton_class":  # A script's class, or the one that Ray gives an actor.
            return lambda _, own_name, *__: self.find_class(module, own_name)
        return type(name, (_Anything,), {})
